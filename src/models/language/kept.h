// The keys and values that a decoder keeps of the tokens before.
#pragma once
#include "models/language/model.h"

namespace impel::language {

/// Of one block. Each is [rows, capacity, key heads, depth].
struct Kept {
  Kept(const Model& model, int64_t rows, int64_t capacity);

  [[nodiscard]] int64_t capacity() const { return keys.shape()[1]; }
  /// Its variables are then new ones, which programs that were compiled before do not know.
  void grow_to(int64_t capacity);

  Variable keys;
  Variable values;
};

/// `x` [rows, length, heads, depth], with room for more.
[[nodiscard]] Tensor lengthened(const Tensor& x, int64_t length);

/// `all`, with each row's `entry` at its place along axis 1. A place that is out of range is left.
[[nodiscard]] Tensor put(const Tensor& all, const Tensor& entry, const Tensor& places);

}  // namespace impel::language
