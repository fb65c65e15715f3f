#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

namespace {

// The shape that `x` and `indices` broadcast to, with the size of `indices` along `axis`.
Shape picked_shape(std::string_view op, const Tensor& x, const Tensor& indices, int axis) {
  const Shape others = x.shape().with_dim(axis, 1);
  if (indices.rank() != x.rank() || !can_broadcast(others, indices.shape())) {
    fail("{}: the indices {} must have the rank of {}, and broadcast with it except on axis {}", op,
         indices.shape(), x.shape(), axis);
  }
  return broadcast_shapes(op, others, indices.shape());
}

void check_can_index(std::string_view op, const Tensor& x, int axis, const Shape& picked) {
  if (x.dim(axis) == 0 && picked.elements() > 0) {
    fail("{}: axis {} of {} is empty, so every index is out of range", op, axis, x.shape());
  }
}

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  const int along = resolve_axis("take", axis, x.shape());
  const Shape table = ir::around(x.shape(), along);
  const Shape picked = table.with_dim(1, indices.elements());
  check_can_index("take", x, along, picked);
  const ir::Value list = ir::reshape(as_indices("take", indices), {1, indices.elements(), 1});
  const ir::Value rows =
      ir::gather(ir::reshape(value_of(x), table), ir::broadcast(list, picked), 1);

  Dims dims = x.shape().dims();
  dims.insert(dims.erase(dims.begin() + along), indices.shape().begin(), indices.shape().end());
  return wrap(ir::reshape(rows, dims));
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  const int along = resolve_axis("gather", axis, x.shape());
  const Shape picked = picked_shape("gather", x, indices, along);
  check_can_index("gather", x, along, picked);
  return wrap(ir::gather(ir::broadcast(value_of(x), picked.with_dim(along, x.dim(along))),
                         ir::broadcast(as_indices("gather", indices), picked), along));
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis) {
  const int along = resolve_axis("scatter_add", axis, x.shape());
  const Shape picked = picked_shape("scatter_add", x, indices, along);
  check_can_index("scatter_add", x, along, picked);
  const DType dtype = promote(x.dtype(), updates.dtype());
  // In the widest type, so that the sum is rounded once.
  const DType wide = is_float(dtype) ? DType::F32 : DType::I64;
  const ir::Value sums = ir::scatter_add(
      stretch("scatter_add's updates", ir::cast(value_of(updates), wide), picked),
      stretch("scatter_add", as_indices("scatter_add", indices), picked), along, x.dim(along));
  Axes repeated;  // Where `gather` would have read the same elements again.
  for (int other = 0; other < x.rank(); ++other) {
    if (sums.shape()[other] != x.dim(other)) repeated.push_back(other);
  }
  return cast(cast(x, wide) + sum(wrap(sums), repeated, true), dtype);
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  if (classes < 0) fail("one_hot: the number of classes must not be negative, but is {}", classes);
  return cast(unsqueeze(wrap(as_indices("one_hot", indices)), -1) == arange(classes), dtype);
}

}  // namespace impel
