// How the rows of arrays become the fields of samples.
#pragma once
#include "data/arrays/npy.h"

namespace impel {

/// What an array of targets holds. Of two sets that differ, both are read as the later.
enum class TargetKind : uint8_t { Classes, OneHot, Numbers, Masks };

/// May read all of `targets`. Throws `Error` if they hold no samples, or are over the limits.
[[nodiscard]] TargetKind kind_of_targets(const NpyArray& targets);

class ArrayField {
 public:
  /// These throw `Error` if the array's shape cannot serve.
  [[nodiscard]] static ArrayField inputs(NpyArray array);
  [[nodiscard]] static ArrayField targets(NpyArray array, TargetKind kind);

  [[nodiscard]] const NpyArray& array() const { return array_; }
  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] std::string locate(int64_t sample) const;

  /// Throws `Error` for a value that is not finite, or that should be a class and is not.
  void read(int64_t sample, std::byte* out) const;

 private:
  ArrayField(NpyArray array, TensorType type) : array_(std::move(array)), type_(std::move(type)) {}

  NpyArray array_;
  TensorType type_;
  bool channels_last_ = false;
  bool one_hot_ = false;
};

}  // namespace impel
