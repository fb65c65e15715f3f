#include "tensor/ops/arguments.h"

#include <algorithm>

namespace impel::detail {
namespace {

Shape with_rank(const Shape& shape, int rank) {
  Dims dims = shape.dims();
  dims.insert(dims.begin(), std::max(rank - shape.rank(), 0), 1);
  return dims;
}

}  // namespace

int resolve_axis(std::string_view op, int axis, const Shape& shape, int extra) {
  const int rank = shape.rank() + extra;
  if (axis < -rank || axis >= rank) fail("{}: axis {} is out of range for {}", op, axis, shape);
  return axis < 0 ? axis + rank : axis;
}

Axes resolve_axes(std::string_view op, const AxisSet& set, const Shape& shape) {
  if (!set.axes) return ir::axes_between(0, shape.rank());
  Axes axes;
  for (const int axis : *set.axes) axes.push_back(resolve_axis(op, axis, shape));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) {
    fail("{}: the axes {} name one axis of {} twice", op, format_list(*set.axes), shape);
  }
  return axes;
}

bool can_broadcast(const Shape& a, const Shape& b) {
  return std::ranges::equal(with_rank(a, b.rank()), with_rank(b, a.rank()),
                            [](int64_t m, int64_t n) { return m == n || m == 1 || n == 1; });
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Dims dims = with_rank(a, b.rank()).dims();
  const Shape other = with_rank(b, a.rank());
  for (int axis = 0; axis < other.rank(); ++axis) {
    if (dims[axis] == 1) dims[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != dims[axis]) {
      fail("{}: cannot broadcast {} with {}: sizes {} and {} differ, and neither is 1", op, a, b,
           dims[axis], other[axis]);
    }
  }
  return dims;
}

ir::Value stretch(std::string_view op, const ir::Value& x, const Shape& shape) {
  const Shape aligned = with_rank(x.shape(), shape.rank());
  const auto fits = [](int64_t from, int64_t to) { return from == to || from == 1; };
  if (!std::ranges::equal(aligned, shape, fits)) {
    fail("{}: cannot broadcast {} to {}", op, x.shape(), shape);
  }
  return ir::broadcast(ir::reshape(x, aligned), shape);
}

Number number_from(const Scalar& scalar, DType dtype) {
  if (is_float(scalar.dtype())) return number_of(scalar.real(), dtype);
  return convert(Number::from_whole(scalar.whole()), DType::I64, dtype);
}

ir::Value widened(std::string_view op, const Tensor& x) {
  if (!is_float(x.dtype())) fail("{} takes floats, not {}; cast it first", op, x.type());
  return ir::cast(value_of(x), DType::F32);
}

ir::Value as_indices(std::string_view op, const Tensor& indices) {
  if (!is_integer(indices.dtype())) {
    fail("{}: the indices must be integers, not {}", op, indices.type());
  }
  return ir::cast(value_of(indices), promote(indices.dtype(), DType::I32));
}

void check_probability(std::string_view op, double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    fail("{}: the probability must be from 0 to 1, not {}", op, probability);
  }
}

}  // namespace impel::detail
