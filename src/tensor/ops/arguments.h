// NumPy's conveniences, which the public ops resolve before they build nodes. `op` is for errors.
#pragma once
#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"
#include "ir/build.h"
#include "tensor/access.h"

namespace impel::detail {

/// `axis`, counted from the start, among the axes of `shape` and `extra` more.
[[nodiscard]] int resolve_axis(std::string_view op, int axis, const Shape& shape, int extra = 0);

/// Ascending and distinct.
[[nodiscard]] Axes resolve_axes(std::string_view op, const AxisSet& set, const Shape& shape);

[[nodiscard]] bool can_broadcast(const Shape& a, const Shape& b);
[[nodiscard]] Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// Adds leading axes as needed. Throws `Error` if `x` cannot be stretched to `shape`.
[[nodiscard]] ir::Value stretch(std::string_view op, const ir::Value& x, const Shape& shape);

[[nodiscard]] Number number_from(const Scalar& scalar, DType dtype);

/// The type that functions of real numbers work in.
[[nodiscard]] inline DType real_type(DType dtype) { return is_float(dtype) ? dtype : DType::F32; }

/// `x` as f32. Throws `Error` unless it is a float.
[[nodiscard]] ir::Value widened(std::string_view op, const Tensor& x);

/// `indices` as i32 or i64. Throws `Error` unless they are integers.
[[nodiscard]] ir::Value as_indices(std::string_view op, const Tensor& indices);

void check_probability(std::string_view op, double probability);

}  // namespace impel::detail
