// Where the elements of a view are. Every value that is not a view is dense and row-major.
#pragma once
#include <optional>

#include "ir/node.h"

namespace impel::ir {

/// Element `index` is at `offset + index . strides`, counted in elements.
struct Layout {
  Shape shape;
  Dims strides;
  int64_t offset = 0;

  [[nodiscard]] static Layout dense(const Shape& shape);

  /// Whether the elements follow one another from `offset`, in row-major order.
  [[nodiscard]] bool is_dense() const;
  /// The elements that are not repeats made by broadcasting.
  [[nodiscard]] int64_t distinct_elements() const;

  /// The same order of elements under another shape, if strides can express it.
  [[nodiscard]] std::optional<Layout> reshaped(const Shape& to) const;
  [[nodiscard]] Layout permuted(const Axes& order) const;
  [[nodiscard]] Layout window(const Shape& to, const Dims& start, const Dims& step) const;
  /// The same order of elements on as few axes as will do, and at least one.
  [[nodiscard]] Layout collapsed() const;
};

/// The value under any views of it.
[[nodiscard]] const Value& base_of(const Value& value);

/// Of `value` within its base. Copies must already stand before reshapes that need them.
[[nodiscard]] Layout layout_of(const Value& value);

/// Whether `value` is all of its base, in the same order.
[[nodiscard]] bool is_whole(const Value& value);

}  // namespace impel::ir
