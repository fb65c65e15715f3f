#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "data/arrays/fields.h"
#include "data/arrays/names.h"
#include "data/arrays/sets.h"

namespace impel {
namespace {

class ArrayDataset final : public Dataset {
 public:
  explicit ArrayDataset(std::vector<ArrayField> fields) : fields_(std::move(fields)) {}

  [[nodiscard]] const NpyArray& inputs() const { return fields_[0].array(); }
  [[nodiscard]] int64_t size() const override { return fields_[0].array().shape()[0]; }

  [[nodiscard]] std::vector<TensorType> fields() const override {
    std::vector<TensorType> types;
    types.reserve(fields_.size());
    for (const ArrayField& field : fields_) types.push_back(field.type());
    return types;
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    for (size_t f = 0; f < fields_.size(); ++f) {
      const int64_t bytes = fields_[f].type().bytes();
      for (size_t i = 0; i < samples.size(); ++i)
        fields_[f].read(samples[i], &buffers[f][i * bytes]);
    }
  }

  [[nodiscard]] std::vector<int64_t> labels(int field) const override {
    if (field != 1 || fields_.back().type() != TensorType{DType::I64, {}}) {
      return Dataset::labels(field);
    }
    std::vector<int64_t> all(size());
    for (int64_t sample = 0; sample < size(); ++sample) {
      fields_[1].read(sample, reinterpret_cast<std::byte*>(&all[sample]));
    }
    return all;
  }

  [[nodiscard]] std::string locate(int field, int64_t sample) const override {
    return fields_.at(field).locate(sample);
  }

 private:
  std::vector<ArrayField> fields_;
};

// The sets that a path holds to train and to validate on. It may lack either, but not both.
struct ChosenSets {
  std::optional<ArraySet> train;
  std::optional<ArraySet> validation;
};

ChosenSets choose_sets(const ArrayCatalogue& arrays) {
  const auto first_of = [&](ArraySet a, ArraySet b) -> std::optional<ArraySet> {
    for (const ArraySet set : {a, b}) {
      if (arrays.find(set, ArrayRole::Input) != nullptr) return set;
      if (arrays.find(set, ArrayRole::Target) != nullptr) arrays.fail_for("inputs for its targets");
    }
    return std::nullopt;
  };
  const ChosenSets sets{first_of(ArraySet::Train, ArraySet::Unnamed),
                        first_of(ArraySet::Validation, ArraySet::Test)};
  if (!sets.train && !sets.validation) arrays.fail_for("inputs");
  return sets;
}

// The targets of the chosen sets, with training's first. All are read as one kind, so that a few
// quantities that happen to be whole are not taken for classes.
std::vector<std::pair<ArraySet, ArrayField>> read_targets(const ArrayCatalogue& arrays) {
  const ChosenSets sets = choose_sets(arrays);
  std::vector<std::pair<ArraySet, NpyArray>> found;
  TargetKind kind = TargetKind::Classes;
  for (const std::optional<ArraySet>& set : {sets.train, sets.validation}) {
    if (!set) continue;
    const FoundArray* targets = arrays.find(*set, ArrayRole::Target);
    // Competitions hand out their test inputs without the answers.
    if (targets == nullptr && set == ArraySet::Test && sets.train) continue;
    if (targets == nullptr) arrays.fail_for(found.empty() ? "targets" : "targets for validation");
    found.emplace_back(*set, targets->read());
    kind = std::max(kind, kind_of_targets(found.back().second));
  }
  std::vector<std::pair<ArraySet, ArrayField>> fields;
  fields.reserve(found.size());
  for (const auto& [set, array] : found) fields.emplace_back(set, ArrayField::targets(array, kind));
  return fields;
}

std::vector<ArrayField> with_inputs(const ArrayCatalogue& arrays, ArraySet set,
                                    const ArrayField& targets) {
  const ArrayField inputs = ArrayField::inputs(arrays.find(set, ArrayRole::Input)->read());
  const NpyArray& x = inputs.array();
  const NpyArray& y = targets.array();
  if (x.shape()[0] != y.shape()[0]) {
    fail("{}: holds {} samples, but {} holds {}", y.source(), y.shape()[0], x.source(),
         x.shape()[0]);
  }
  const Shape& image = inputs.type().shape;
  if (const Shape& target = targets.type().shape; target.rank() < 2) {
    std::vector<std::byte> row(targets.type().bytes());
    for (int64_t sample = 0; sample < y.shape()[0]; ++sample) targets.read(sample, row.data());
  } else if (image.rank() != 3 || target != Shape{image[1], image[2]}) {
    fail("{}: holds masks of {}, which do not fit the inputs of {}, which are {}", y.source(),
         target, x.source(), image);
  }
  return {inputs, targets};
}

Split split_of(const ArrayCatalogue& arrays) {
  std::vector<std::vector<ArrayField>> sets;
  for (const auto& [set, targets] : read_targets(arrays)) {
    sets.push_back(with_inputs(arrays, set, targets));
  }
  Split split{.train = std::make_shared<ArrayDataset>(sets[0])};
  if (sets.size() == 1) return split;

  for (size_t f = 0; f < sets[0].size(); ++f) {
    if (sets[1][f].type() == sets[0][f].type()) continue;
    fail("{}: its samples are {}, but those of {} are {}", sets[1][f].array().source(),
         sets[1][f].type(), sets[0][f].array().source(), sets[0][f].type());
  }
  split.validation = std::make_shared<ArrayDataset>(sets[1]);
  return split;
}

DatasetPtr samples_of(const ArrayCatalogue& arrays) {
  const auto [set, targets] = read_targets(arrays).back();
  return std::make_shared<ArrayDataset>(with_inputs(arrays, set, targets));
}

DatasetPtr inputs_of(const ArrayCatalogue& arrays) {
  const ChosenSets sets = choose_sets(arrays);
  const ArraySet set = sets.validation ? *sets.validation : *sets.train;
  return std::make_shared<ArrayDataset>(
      std::vector{ArrayField::inputs(arrays.find(set, ArrayRole::Input)->read())});
}

}  // namespace

Split load_array_split(const Path& path) {
  const ArrayCatalogue arrays(path);
  // A file that was asked for by name is trained on, whatever that name is.
  if (is_folder(path) && !choose_sets(arrays).train) arrays.fail_for("inputs to train on");
  return split_of(arrays);
}

DatasetPtr load_arrays(const Path& path) { return samples_of(ArrayCatalogue(path)); }
DatasetPtr load_array_inputs(const Path& path) { return inputs_of(ArrayCatalogue(path)); }

Split array_split(const NamedArrays& arrays) { return split_of(ArrayCatalogue(arrays)); }
DatasetPtr array_samples(const NamedArrays& arrays) { return samples_of(ArrayCatalogue(arrays)); }
DatasetPtr array_inputs(const NamedArrays& arrays) { return inputs_of(ArrayCatalogue(arrays)); }

bool has_16_bit_inputs(const Dataset& data) {
  const auto* arrays = dynamic_cast<const ArrayDataset*>(&data);
  return arrays != nullptr && arrays->inputs().is_uint16();
}

}  // namespace impel
