// The composites built on row statistics. All take f32.
//
// A gradient rule here works its statistics out again just as the decomposition does. Merging
// common subexpressions then saves them from the forward pass, and they stay differentiable.
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Axes axis_of(const Attrs& attrs) { return {std::get<AxisAttrs>(attrs).axis}; }

// With the largest at zero, no exponential overflows.
Value shifted(const Value& x, const Axes& axes) { return x - reduce(Fn::Max, x, axes); }

Values decompose_softmax(const Values& in, const Attrs& attrs) {
  const Value weights = exp(shifted(in[0], axis_of(attrs)));
  return {weights * (1 / sum(weights, axis_of(attrs)))};
}

Values softmax_gradient(const Node& node, const Values& y, const Values& dy) {
  return {y[0] * (dy[0] - sum(dy[0] * y[0], axis_of(node.attrs)))};
}

Values decompose_log_softmax(const Values& in, const Attrs& attrs) {
  const Value x = shifted(in[0], axis_of(attrs));
  return {x - log(sum(exp(x), axis_of(attrs)))};
}

Values log_softmax_gradient(const Node& node, const Values& y, const Values& dy) {
  return {dy[0] - exp(y[0]) * sum(dy[0], axis_of(node.attrs))};
}

struct Spread {
  Value deviations;
  Value scale;  // The reciprocal of their root mean square.
};

// Two passes, so that the variance stays right when the mean dwarfs it.
Spread spread_of(const Value& x, const NormalizeAttrs& norm) {
  const Value deviations = norm.center ? x - mean(x, norm.axes) : x;
  const Value variance = mean(deviations * deviations, norm.axes);
  return {deviations, 1 / map(Fn::Sqrt, {variance + norm.epsilon})};
}

Values decompose_normalize(const Values& in, const Attrs& attrs) {
  const auto [deviations, scale] = spread_of(in[0], std::get<NormalizeAttrs>(attrs));
  return {deviations * scale};
}

Values normalize_gradient(const Node& node, const Values& y, const Values& dy) {
  const auto& norm = node.get<NormalizeAttrs>();
  const Value along = mean(dy[0] * y[0], norm.axes);
  const Value centered = norm.center ? dy[0] - mean(dy[0], norm.axes) : dy[0];
  return {(centered - y[0] * along) * spread_of(node.inputs[0], norm).scale};
}

Types infer_cross_entropy(const Values& in, const Attrs& /*attrs*/) {
  const Shape rows = in[0].shape().with_dim(1, 1);
  expect(rows.rank() == 2 && in[1].type() == TensorType{DType::I64, rows}, "a label for each row");
  return {{DType::F32, rows}};
}

Value is_ignored(const Value& labels, const Attrs& attrs) {
  const int64_t ignore = std::get<CrossEntropyAttrs>(attrs).ignore;
  return equal(labels, constant(labels.type(), Number::from_whole(ignore)));
}

Values decompose_cross_entropy(const Values& in, const Attrs& attrs) {
  const Value& logits = in[0];
  const Value ignored = is_ignored(in[1], attrs);
  const Value labels = zero_if(ignored, in[1]);
  const Value picked =
      make(Op::Gather,
           {reshape(logits, around(logits.shape(), 1)), reshape(labels, around(labels.shape(), 1))},
           IndexAttrs{.size = logits.shape()[1], .labels = true});
  const Value largest = reduce(Fn::Max, logits, {1});
  const Value log_total = log(sum(exp(logits - largest), {1}));
  return {zero_if(ignored, log_total - (reshape(picked, labels.shape()) - largest))};
}

Values cross_entropy_gradient(const Node& node, const Values& y, const Values& dy) {
  const Value& logits = node.inputs[0];
  const Value& labels = node.inputs[1];
  // The label's probability is taken from the loss, so that nothing learns from an unchecked label.
  const Value error = where(equal(positions(logits.shape(), 1), labels), exp(-y[0]) - 1,
                            make(Op::Softmax, {logits}, AxisAttrs{1}));
  return {zero_if(is_ignored(labels, node.attrs), error * dy[0])};
}

}  // namespace

const OpRecord softmax_op{"softmax", same_as_input, softmax_gradient, per_element<5>,
                          decompose_softmax};
const OpRecord log_softmax_op{"log_softmax", same_as_input, log_softmax_gradient, per_element<5>,
                              decompose_log_softmax};
const OpRecord normalize_op{"normalize", same_as_input, normalize_gradient, per_element<5>,
                            decompose_normalize};
const OpRecord cross_entropy_op{"cross_entropy", infer_cross_entropy, cross_entropy_gradient,
                                per_element<4>, decompose_cross_entropy};

}  // namespace impel::ir
