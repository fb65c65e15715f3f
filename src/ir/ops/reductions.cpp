#include <algorithm>

#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Types infer_reduce(const Values& in, const Attrs& attrs) {
  const auto& [fn, axes] = std::get<ReduceAttrs>(attrs);
  expect(!axes.empty() && std::ranges::is_sorted(axes), "ascending axes");
  Dims dims = in[0].shape().dims();
  for (const int axis : axes) dims.at(axis) = 1;
  return {{in[0].dtype(), dims}};
}

// The product of each element's companions. Dividing the whole product by it would fail at zeros.
Value product_of_others(const Value& x, const Axes& axes) {
  const Value is_zero = equal(x, 0);
  const Value nonzero = where(is_zero, filled_like(x, 1), x);
  const Value zero_count = cast(is_zero, x.dtype());
  const Value other_zeros = sum(zero_count, axes) - zero_count;
  // A lone other zero stays in the expression, because the second derivative needs it.
  const Value zeros = keep_if(is_zero, x);
  const Value lone_zero = keep_if(equal(other_zeros, 1), sum(zeros, axes) - zeros);
  return reduce(Fn::Mul, nonzero, axes) / nonzero *
         where(equal(other_zeros, 0), filled_like(x, 1), lone_zero);
}

Values reduce_gradient(const Node& node, const Values& y, const Values& dy) {
  const auto& [fn, axes] = node.get<ReduceAttrs>();
  const Value& x = node.inputs[0];
  if (fn == Fn::Add) return {broadcast(dy[0], x.shape())};
  if (fn == Fn::Mul) return {dy[0] * product_of_others(x, axes)};
  // In f32, since there may be more ties than f16 can count.
  const Value winners = cast(equal(x, y[0]), DType::F32);
  return {cast(cast(dy[0], DType::F32) / sum(winners, axes) * winners, x.dtype())};
}

Values cumsum_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const int axis = node.get<AxisAttrs>().axis;
  return {flip(make(Op::Cumsum, {flip(dy[0], axis)}, node.attrs), axis)};
}

Types infer_top_k(const Values& in, const Attrs& attrs) {
  const auto& top = std::get<TopKAttrs>(attrs);
  if (top.k < 0 || top.k > in[0].shape()[top.axis]) {
    fail("top_k: cannot take {} from axis {} of {}", top.k, top.axis, in[0].shape());
  }
  const Shape shape = in[0].shape().with_dim(top.axis, top.k);
  return {{in[0].dtype(), shape}, {DType::I64, shape}};
}

Values top_k_gradient(const Node& node, const Values& y, const Values& dy) {
  const int axis = node.get<TopKAttrs>().axis;
  return {scatter_add(dy[0], y[1], axis, node.inputs[0].shape()[axis])};
}

}  // namespace

const OpRecord reduce_op{"reduce", infer_reduce, reduce_gradient, per_element<1>};
const OpRecord cumsum_op{"cumsum", same_as_input, cumsum_gradient, per_element<1>};
const OpRecord top_k_op{"top_k", infer_top_k, top_k_gradient, per_element<1>};

}  // namespace impel::ir
