#include "ir/differentiate.h"
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

constexpr int kAbsent = AttentionAttrs::kAbsent;

// How many of AttentionGrad's inputs follow those of the attention itself.
constexpr int kGradExtras = 3;

Shape score_shape(const Values& in) {
  const Shape& q = in[0].shape();
  return {q[0], q[2], q[1], in[1].shape()[1]};
}

Types infer_attention(const Values& in, const Attrs& attrs) {
  const auto& options = std::get<AttentionAttrs>(attrs);
  const Shape scores = score_shape(in);
  const auto check = [&](int input, const TensorType& type) {
    expect(input == kAbsent || in.at(input).type() == type, "attention's options in their types");
  };
  expect(in[0].dtype() == in[1].dtype() && in[0].dtype() == in[2].dtype(), "q, k, v of one type");
  check(options.bias, {DType::F32, scores});
  check(options.mask, {DType::Bool, scores});
  check(options.lengths, {DType::I32, {scores[0]}});
  check(options.random, {DType::I64, {2}});
  return {{in[0].dtype(), in[0].shape().with_dim(3, in[2].shape()[3])},
          {DType::F32, {scores[0], scores[1], scores[2]}}};
}

// [batch, sequence, key_heads, depth] -> f32 [batch, heads, sequence, depth].
Value by_head(const Value& x, int64_t heads) {
  const Value y = permute(cast(x, DType::F32), {0, 2, 1, 3});
  const Shape& s = y.shape();
  const Value repeated =
      broadcast(reshape(y, {s[0], s[1], 1, s[2], s[3]}), {s[0], s[1], heads / s[1], s[2], s[3]});
  return reshape(repeated, s.with_dim(1, heads));
}

// The valid keys of each batch entry, as i64 [batch, 1, 1, 1].
Value valid_keys(const Values& in, const AttentionAttrs& options) {
  const Shape scores = score_shape(in);
  Value all = constant({DType::I64, {scores[0], 1, 1, 1}}, Number::from_whole(scores[3]));
  if (options.lengths == kAbsent) return all;
  return binary(Fn::Min, reshape(cast(in[options.lengths], DType::I64), all.shape()), all);
}

Value visible_keys(const Values& in, const AttentionAttrs& options, const Value& length) {
  const Shape scores = score_shape(in);
  const Value key = positions(scores, 3);
  Value visible = less(key, length);
  if (!options.causal) return visible;
  Value last = positions(scores, 2);
  if (options.from_end) last = last + length - static_cast<double>(scores[2]);
  return both(visible, less_equal(key, last));
}

Value drop(const Value& weights, const Value& random, const AttentionAttrs& options) {
  const float probability = options.dropout;
  const auto part = [&](int i) { return reshape(slice(random, 0, i, 1), {1, 1, 1, 1}); };
  const int64_t heads = weights.shape()[1];
  const Value places = make(Op::Iota, {}, weights.shape().with_dim(1, heads + options.other_heads));
  const Value counter = slice(places, 1, 0, heads) + part(1);
  const Value dropped = less(binary(Fn::Uniform, part(0), counter), probability);
  return zero_if(dropped, weights / (1.0 - probability));
}

Values decompose_attention(const Values& in, const Attrs& attrs) {
  const auto& options = std::get<AttentionAttrs>(attrs);
  const int64_t heads = in[0].shape()[2];
  const Value length = valid_keys(in, options);
  // Padding may hold anything, and a weight of zero would not stop a NaN.
  const auto unpadded = [&](const Value& x) {
    return by_head(keep_if(less(positions(x.shape(), 1), length), x), heads);
  };

  Value scores = matmul(by_head(in[0], heads), transpose(unpadded(in[1]))) * options.scale;
  if (options.bias != kAbsent) scores = scores + in[options.bias];
  // Added, as in PyTorch, so a mask does not hide a NaN.
  if (options.mask != kAbsent) {
    scores = scores + zero_if(in[options.mask], filled_like(scores, -kInfinity));
  }
  scores = where(visible_keys(in, options, length), scores, filled_like(scores, -kInfinity));

  const Value largest = stop_gradient(reduce(Fn::Max, scores, {3}));
  const Value blind = equal(largest, -kInfinity);
  const Value exponentials = exp(scores - zero_if(blind, largest));
  const Value total = where(blind, filled_like(largest, 1), sum(exponentials, {3}));
  Value weights = exponentials / total;
  if (options.random != kAbsent) weights = drop(weights, in[options.random], options);

  const Value out = permute(matmul(weights, unpadded(in[2])), {0, 2, 1, 3});
  const Shape& rows = total.shape();
  return {cast(out, in[0].dtype()), reshape(largest + log(total), {rows[0], rows[1], rows[2]})};
}

// The log-sum-exp is for AttentionGrad alone, and has no gradient of its own.
Values attention_gradient(const Node& node, const Values& y, const Values& dy) {
  Values inputs = node.inputs;
  inputs.insert(inputs.end(), {y[0], y[1], dy[0]});
  Values grads = outputs_of(make(Op::AttentionGrad, inputs, node.attrs).node);
  if (const int bias = node.get<AttentionAttrs>().bias; bias != kAbsent) {
    grads.resize(bias + 1);
    grads[bias] = differentiate_decomposition(node.op, node.inputs, node.attrs, {dy[0]})[bias];
  }
  return grads;
}

int64_t attention_flops(const Node& node) {
  const Values& in = node.inputs;
  return 2 * score_shape(in).elements() * (in[0].shape()[3] + in[2].shape()[3]);
}

Types infer_attention_grad(const Values& in, const Attrs& attrs) {
  const Types forward = infer_attention(in, attrs);
  expect(types_of({in.end() - kGradExtras, in.end()}) == Types{forward[0], forward[1], forward[0]},
         "attention's outputs and a gradient");
  return {in[0].type(), in[1].type(), in[2].type()};
}

// From q, k and v afresh, so that all of it can be differentiated.
Values decompose_attention_grad(const Values& in, const Attrs& attrs) {
  Values grads = differentiate_decomposition(Op::Attention, {in.begin(), in.end() - kGradExtras},
                                             attrs, {in.back()});
  grads.resize(3);
  return grads;
}

// Five products to the forward pass's two: the scores are made again.
int64_t attention_grad_flops(const Node& node) { return attention_flops(node) * 5 / 2; }

}  // namespace

const OpRecord attention_op{"attention", infer_attention, attention_gradient, attention_flops,
                            decompose_attention};
const OpRecord attention_grad_op{"attention_grad", infer_attention_grad, nullptr,
                                 attention_grad_flops, decompose_attention_grad};

}  // namespace impel::ir
