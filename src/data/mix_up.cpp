#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "base/random_bits.h"
#include "data/batch.h"

namespace impel {
namespace {

// Keeps the shares apart from what the data set itself draws.
constexpr uint64_t kMixingStream = 0x6d69787570;

// Jöhnk's method, which for an `alpha` up to 1 takes under two tries on average.
double draw_beta(uint64_t key, double alpha) {
  for (uint64_t turn = 0;; turn += 2) {
    const double x = std::log1p(-random_uniform(key, turn)) / alpha;
    const double y = std::log1p(-random_uniform(key, turn + 1)) / alpha;
    if (std::exp(x) + std::exp(y) <= 1) return 1 / (1 + std::exp(y - x));
  }
}

// Of rows `a` and `b`, each keeps `share` of itself and takes the rest from the other.
template <class T>
void blend(std::span<std::byte> rows, int64_t row_bytes, int64_t a, int64_t b, float share) {
  constexpr float kRounding = std::is_integral_v<T> ? 0.5F : 0;
  T* first = reinterpret_cast<T*>(&rows[a * row_bytes]);
  T* second = reinterpret_cast<T*>(&rows[b * row_bytes]);
#pragma omp simd
  for (size_t i = 0; i < row_bytes / sizeof(T); ++i) {
    const float x = first[i];
    const float y = second[i];
    first[i] = static_cast<T>(y + share * (x - y) + kRounding);
    second[i] = static_cast<T>(x + share * (y - x) + kRounding);
  }
}

class Mixed final : public Dataset {
 public:
  Mixed(DatasetPtr plain, int64_t classes, double alpha)
      : plain_(std::move(plain)), input_(plain_->fields()[0]), classes_(classes), alpha_(alpha) {}

  [[nodiscard]] int64_t size() const override { return plain_->size(); }
  [[nodiscard]] std::vector<TensorType> fields() const override {
    return {input_, {DType::F32, {classes_}}};
  }
  [[nodiscard]] uint64_t fingerprint() const override { return plain_->fingerprint(); }
  [[nodiscard]] std::string locate(int field, int64_t sample) const override {
    return plain_->locate(field, sample);
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    load(samples, buffers, {});
  }

  void load(std::span<const int64_t> samples, std::span<const std::span<std::byte>> buffers,
            const Reading& reading) const override {
    if (reading.variation && !reading.batch.empty()) return load_share(samples, buffers, reading);
    const int64_t count = std::ssize(samples);
    std::vector<int64_t> labels(count);
    plain_->load(samples, {{buffers[0], std::as_writable_bytes(std::span(labels))}}, reading);
    auto* shares = reinterpret_cast<float*>(buffers[1].data());
    std::fill_n(shares, count * classes_, 0.0F);
    for (int64_t i = 0; i < count; ++i) shares[i * classes_ + labels[i]] = 1;
    if (!reading.variation) return;

    for (int64_t a = 0, b = count - 1; a < b; ++a, --b) {
      const uint64_t key = random_bits(random_bits(kMixingStream, *reading.variation), samples[a]);
      const auto share = static_cast<float>(draw_beta(key, alpha_));
      const auto blend_inputs = input_.dtype == DType::U8 ? blend<uint8_t> : blend<float>;
      blend_inputs(buffers[0], input_.bytes(), a, b, share);
      blend<float>(buffers[1], classes_ * int64_t{sizeof(float)}, a, b, share);
    }
  }

 private:
  // A sample's partner may be in another rank's share. Both are read, in the order that they have
  // in the whole batch, and so are paired and blended as they are there.
  void load_share(std::span<const int64_t> samples, std::span<const std::span<std::byte>> buffers,
                  const Reading& reading) const {
    std::vector<int64_t> pairs;
    std::vector<int64_t> own_rows;
    const auto is_own = [&](int64_t i) {
      return i >= reading.first && i < reading.first + std::ssize(samples);
    };
    for (int64_t i = 0, last = std::ssize(reading.batch) - 1; i <= last; ++i) {
      if (is_own(i)) own_rows.push_back(std::ssize(pairs));
      if (is_own(i) || is_own(last - i)) pairs.push_back(reading.batch[i]);
    }
    Batch mixed(fields(), std::ssize(pairs));
    mixed.read(*this, pairs, {reading.variation, reading.threads});
    for (const int f : {0, 1})
      gather_rows(mixed.bytes(f), fields()[f].bytes(), own_rows, buffers[f]);
  }

  DatasetPtr plain_;
  TensorType input_;
  int64_t classes_;
  double alpha_;
};

}  // namespace

DatasetPtr mix_up(DatasetPtr data, int64_t classes, double alpha) {
  if (!data) fail("mix_up: there is no data set");
  if (!(alpha > 0 && alpha <= 1))
    fail("mix_up: alpha must be above 0 and at most 1, not {}", alpha);
  const std::vector<TensorType> fields = data->fields();
  if (fields.size() != 2 || (fields[0].dtype != DType::U8 && fields[0].dtype != DType::F32) ||
      fields[1] != TensorType{DType::I64, {}} || !data->lengths().empty()) {
    fail("mix_up: each sample must be a u8 or f32 array of one size, and an i64 label");
  }
  check_labels(*data, 1, classes);
  return std::make_shared<Mixed>(std::move(data), classes, alpha);
}

}  // namespace impel
