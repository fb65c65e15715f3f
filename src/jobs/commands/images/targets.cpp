#include "jobs/commands/images/targets.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "data/table/table.h"
#include "impel/loader.h"

namespace impel {
namespace {

constexpr int kLabelField = 1;

// The inputs times `gain`, and the targets perhaps as numbers rather than classes.
class Recast final : public Dataset {
 public:
  Recast(DatasetPtr data, float gain, bool as_numbers)
      : data_(std::move(data)), gain_(gain), as_numbers_(as_numbers) {}

  [[nodiscard]] int64_t size() const override { return data_->size(); }
  [[nodiscard]] std::vector<TensorType> fields() const override {
    std::vector<TensorType> types = data_->fields();
    if (as_numbers_) types.back() = {DType::F32, {1}};
    return types;
  }
  [[nodiscard]] uint64_t fingerprint() const override { return data_->fingerprint(); }
  [[nodiscard]] std::vector<int64_t> labels(int field) const override {
    return data_->labels(field);
  }
  [[nodiscard]] std::string locate(int field, int64_t sample) const override {
    return data_->locate(field, sample);
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    std::vector<int64_t> integers(as_numbers_ ? samples.size() : 0);
    data_->read(samples, {{buffers[0], as_numbers_ ? std::as_writable_bytes(std::span(integers))
                                                   : buffers[1]}});
    std::ranges::copy(integers, reinterpret_cast<float*>(buffers[1].data()));
    if (gain_ == 1) return;
    auto* inputs = reinterpret_cast<float*>(buffers[0].data());
    for (float& value : std::span(inputs, buffers[0].size() / sizeof(float))) value *= gain_;
  }

 private:
  DatasetPtr data_;
  float gain_;
  bool as_numbers_;
};

bool has_only_flags(const DatasetPtr& data) {
  const auto is_flag = [](float value) { return value == 0 || value == 1; };
  Loader loader(data, {.shuffle = false});
  while (const std::optional<Tensors> batch = loader.next()) {
    if (!std::ranges::all_of(batch->back().to_vector(), is_flag)) return false;
  }
  return true;
}

}  // namespace

std::string_view task_name(ScoreKind scores) {
  if (scores == ScoreKind::OneLabel) return "classify";
  return scores == ScoreKind::ManyLabels ? "multi-label" : "regress";
}

ScoreKind scores_named(std::string_view task, std::string_view source) {
  for (const ScoreKind each : {ScoreKind::OneLabel, ScoreKind::ManyLabels, ScoreKind::Numbers}) {
    if (task == task_name(each)) return each;
  }
  fail("{}: its task is classify, multi-label or regress, not '{}'", source, task);
}

ScoreKind infer_scores(const DatasetPtr& arrays) {
  if (arrays->fields().back().shape.rank() == 0) return ScoreKind::OneLabel;
  return has_only_flags(arrays) ? ScoreKind::ManyLabels : ScoreKind::Numbers;
}

DatasetPtr with_targets_for(ScoreKind scores, const DatasetPtr& arrays) {
  const bool has_integers = arrays->fields().back().shape.rank() == 0;
  return scores == ScoreKind::Numbers && has_integers ? std::make_shared<Recast>(arrays, 1, true)
                                                      : arrays;
}

DatasetPtr with_gain(const DatasetPtr& arrays, float gain) {
  return std::make_shared<Recast>(arrays, gain, false);
}

bool same_labels(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  const auto keys_of = [](std::vector<std::string> labels) {
    std::ranges::transform(labels, labels.begin(), data::column_key);
    std::ranges::sort(labels);
    return labels;
  };
  return keys_of(a) == keys_of(b);
}

// A class with no samples is usual enough in a small set. What looks like damage is labels beyond
// such a gap that are far off, or far rarer than the classes below it.
int64_t count_classes(const Dataset& data) {
  const std::vector<int64_t> labels = data.labels(kLabelField);
  std::map<int64_t, int64_t> counts;
  for (const int64_t label : labels) ++counts[label];

  const int64_t widest_gap = std::max<int64_t>(std::ssize(counts), 10);
  int64_t classes = 0;
  int64_t classes_below = 0;
  int64_t samples_below = 0;
  for (const auto& [label, count] : counts) {
    const int64_t gap = label - classes;
    const bool rare = 4 * (std::ssize(labels) - samples_below) * classes_below < samples_below;
    if (gap > widest_gap || (gap > 0 && rare)) {
      fail(
          "{}: the label {} looks out of range, as no sample has a label from {} to {}. If it is "
          "right, pass --classes {}, or for quantities --task regress.",
          data.locate(kLabelField, std::ranges::find(labels, label) - labels.begin()), label,
          classes, label - 1, counts.rbegin()->first + 1);
    }
    classes = label + 1;
    ++classes_below;
    samples_below += count;
  }
  if (counts.size() < 2) {
    fail("{}: this and every other label is {}, so there is nothing to learn",
         data.locate(kLabelField, 0), labels.front());
  }
  return classes;
}

}  // namespace impel
