#include "ir/build.h"

#include <algorithm>
#include <numeric>

namespace impel::ir {
namespace {

Value constant_with_shape(const Value& x, const Shape& shape) {
  return constant({x.dtype(), shape}, x->get<ConstantAttrs>().value);
}

// Whether `order` leaves the elements where they were, because it moves only axes of size 1.
bool keeps_elements_in_order(const Shape& shape, Axes order) {
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(order);
}

}  // namespace

Value constant(const TensorType& type, Number value) {
  return make(Op::Constant, {}, ConstantAttrs{type, value});
}

Value filled_like(const Value& x, double value) {
  return constant(x.type(), number_of(value, x.dtype()));
}

Value positions(const Shape& shape, int axis) {
  const Shape line = Shape(Dims(shape.rank(), 1)).with_dim(axis, shape[axis]);
  return broadcast(make(Op::Iota, {}, line), shape);
}

Value reshape(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x->op == Op::Reshape) return reshape(x->inputs[0], shape);
  if (x->op == Op::Constant && shape.elements() == x.shape().elements()) {
    return constant_with_shape(x, shape);
  }
  return make(Op::Reshape, {x}, shape);
}

Value permute(const Value& x, const Axes& order) {
  const Shape shape = permuted(x.shape().dims(), order);
  if (x->op == Op::Constant) return constant_with_shape(x, shape);
  if (x->op == Op::Permute) return permute(x->inputs[0], permuted(x->get<Axes>(), order));
  // Broadcasts go last, where fusion looks for them.
  if (x->op == Op::Broadcast) return broadcast(permute(x->inputs[0], order), shape);
  if (keeps_elements_in_order(x.shape(), order)) return reshape(x, shape);
  return make(Op::Permute, {x}, order);
}

Value transpose(const Value& x) {
  Axes order = axes_between(0, x.rank());
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return permute(x, order);
}

Value broadcast(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x->op == Op::Constant) return constant_with_shape(x, shape);
  return make(Op::Broadcast, {x->op == Op::Broadcast ? x->inputs[0] : x}, shape);
}

Value slice(const Value& x, int axis, int64_t start, int64_t count, int64_t step) {
  if (count <= 1) step = 1;
  if (count == x.shape()[axis] && step == 1) return x;
  WindowAttrs window{x.shape().with_dim(axis, count), Dims(x.rank(), 0), Dims(x.rank(), 1)};
  window.start[axis] = count == 0 ? 0 : start;
  window.step[axis] = step;
  return make(Op::Slice, {x}, std::move(window));
}

Value flip(const Value& x, int axis) {
  return slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

Value map(Fn fn, Values inputs) {
  Dims dims = inputs[0].shape().dims();
  for (const Value& input : inputs) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (dims.at(axis) == 1) dims[axis] = input.shape()[axis];
    }
  }
  const Shape shape = std::move(dims);
  for (Value& input : inputs) input = broadcast(input, shape);
  DType dtype = inputs.back().dtype();
  if (info(fn).gives == Gives::Bool) dtype = DType::Bool;
  if (info(fn).gives == Gives::F32) dtype = DType::F32;
  return make(Op::Map, std::move(inputs), MapAttrs{fn, dtype});
}

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : make(Op::Map, {x}, MapAttrs{Fn::Cast, dtype});
}

Value copy(const Value& x) { return map(Fn::Copy, {x}); }

Value where(const Value& condition, const Value& a, const Value& b) {
  return map(Fn::Where, {condition, a, b});
}

Value keep_if(const Value& condition, const Value& x) {
  return where(condition, x, filled_like(x, 0));
}

Value zero_if(const Value& condition, const Value& x) {
  return where(condition, filled_like(x, 0), x);
}

Value binary(Fn fn, const Term& a, const Term& b) {
  return map(fn, {a.value ? a.value : filled_like(b.value, a.number),
                  b.value ? b.value : filled_like(a.value, b.number)});
}

Value reduce(Fn fn, const Value& x, const Axes& axes) {
  Axes long_axes = axes;
  std::erase_if(long_axes, [&](int axis) { return x.shape()[axis] == 1; });
  if (long_axes.empty()) return x;
  const Value wide = is_float(x.dtype()) ? cast(x, DType::F32) : x;
  return cast(make(Op::Reduce, {wide}, ReduceAttrs{fn, std::move(long_axes)}), x.dtype());
}

Value sum(const Value& x, const Axes& axes) { return reduce(Fn::Add, x, axes); }

Value mean(const Value& x, const Axes& axes) {
  return sum(x, axes) / static_cast<double>(count_over(x.shape(), axes));
}

Value matmul(const Value& a, const Value& b) { return make(Op::Matmul, {a, b}); }

Value gather(const Value& x, const Value& indices, int axis) {
  const Value y =
      make(Op::Gather,
           {reshape(x, around(x.shape(), axis)), reshape(indices, around(indices.shape(), axis))},
           IndexAttrs{x.shape()[axis]});
  return reshape(y, indices.shape());
}

Value scatter_add(const Value& updates, const Value& indices, int axis, int64_t size) {
  const Shape shape = around(updates.shape(), axis);
  const Value x =
      make(Op::ScatterAdd, {reshape(updates, shape), reshape(indices, shape)}, IndexAttrs{size});
  return reshape(x, updates.shape().with_dim(axis, size));
}

Values rebuild(const Node& node, Values inputs) {
  const Shape& shape = node.types[0].shape;
  switch (node.op) {
    case Op::Reshape: return {reshape(inputs[0], shape)};
    case Op::Permute: return {permute(inputs[0], node.get<Axes>())};
    case Op::Broadcast: return {broadcast(inputs[0], shape)};
    case Op::Slice:
      if (inputs[0]->op == Op::Constant) return {constant_with_shape(inputs[0], shape)};
      [[fallthrough]];
    default: return outputs_of(make(node.op, std::move(inputs), node.attrs).node);
  }
}

Shape around(const Shape& shape, int axis) {
  return {count_over(shape, axes_between(0, axis)), shape[axis],
          count_over(shape, axes_between(axis + 1, shape.rank()))};
}

int64_t count_over(const Shape& shape, const Axes& axes) {
  int64_t count = 1;
  for (const int axis : axes) count *= shape[axis];
  return count;
}

Axes axes_between(int first, int end) {
  Axes axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

}  // namespace impel::ir
