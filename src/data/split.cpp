#include "data/split.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "data/batch.h"
#include "data/shuffle.h"
#include "formats/checksum.h"

namespace impel {
namespace {

// Keeps the choice of held-out samples apart from other uses of the same seed.
constexpr uint64_t kHoldOutStream = 0x686f6c646f7574;

class Subset final : public Dataset {
 public:
  Subset(DatasetPtr whole, std::vector<int64_t> samples)
      : whole_(std::move(whole)), samples_(std::move(samples)) {}

  [[nodiscard]] int64_t size() const override { return std::ssize(samples_); }
  [[nodiscard]] std::vector<TensorType> fields() const override { return whole_->fields(); }

  [[nodiscard]] std::vector<TensorType> padded_fields(
      std::span<const int64_t> samples) const override {
    return whole_->padded_fields(pick(samples_, samples));
  }

  [[nodiscard]] std::vector<int64_t> lengths() const override {
    const std::vector<int64_t> all = whole_->lengths();
    return all.empty() ? all : pick(all, samples_);
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    whole_->read(pick(samples_, samples), buffers);
  }

  void load(std::span<const int64_t> samples, std::span<const std::span<std::byte>> buffers,
            const Reading& reading) const override {
    const std::vector<int64_t> batch = pick(samples_, reading.batch);
    Reading outer = reading;
    outer.batch = batch;
    whole_->load(pick(samples_, samples), buffers, outer);
  }

  [[nodiscard]] uint64_t fingerprint() const override {
    return checksum(std::as_bytes(std::span(samples_)), whole_->fingerprint());
  }

  [[nodiscard]] std::vector<int64_t> labels(int field) const override {
    return pick(whole_->labels(field), samples_);
  }

  [[nodiscard]] std::string locate(int field, int64_t sample) const override {
    return whole_->locate(field, samples_.at(sample));
  }

 private:
  static std::vector<int64_t> pick(std::span<const int64_t> values,
                                   std::span<const int64_t> positions) {
    std::vector<int64_t> picked(positions.size());
    std::ranges::transform(positions, picked.begin(), [&](int64_t at) { return values[at]; });
    return picked;
  }

  DatasetPtr whole_;
  std::vector<int64_t> samples_;
};

}  // namespace

DatasetPtr subset(DatasetPtr data, std::vector<int64_t> samples) {
  if (!data) fail("subset: there is no data set");
  check_samples(*data, samples);
  return std::make_shared<Subset>(std::move(data), std::move(samples));
}

SplitSamples hold_out_samples(std::span<const int64_t> classes, const HoldOutOptions& options) {
  if (std::isnan(options.fraction) || options.fraction <= 0 || options.fraction >= 1) {
    fail("hold_out: the fraction must be between 0 and 1, not {}", options.fraction);
  }
  std::map<int64_t, std::vector<int64_t>> strata;
  for (int64_t sample = 0; sample < std::ssize(classes); ++sample) {
    strata[classes[sample]].push_back(sample);
  }
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  double owed = 0;  // What rounding leaves over passes to the next class, so the total is right.
  for (auto& [label, samples] : strata) {
    shuffle(samples, random_bits(random_bits(kHoldOutStream, options.seed), label));
    if (samples.size() > 1) owed += options.fraction * static_cast<double>(samples.size());
    const int64_t share = std::max<int64_t>(std::llround(owed), validation.empty() ? 1 : 0);
    const int64_t held = std::min(share, std::ssize(samples) - 1);
    owed -= static_cast<double>(held);
    validation.insert(validation.end(), samples.begin(), samples.begin() + held);
    train.insert(train.end(), samples.begin() + held, samples.end());
  }
  if (validation.empty()) {
    fail("cannot hold out any of {} samples{} for validation; give a validation set",
         classes.size(), classes.size() > 1 ? ", each of its own class," : "");
  }
  std::ranges::sort(train);
  std::ranges::sort(validation);
  return {std::move(train), std::move(validation)};
}

Split hold_out(const DatasetPtr& data, const HoldOutOptions& options) {
  if (!data) fail("hold_out: there is no data set");
  const std::optional<int> field = options.stratify_by;
  auto [train, validation] =
      hold_out_samples(field ? data->labels(*field) : std::vector<int64_t>(data->size()), options);
  return {subset(data, std::move(train)), subset(data, std::move(validation))};
}

}  // namespace impel
