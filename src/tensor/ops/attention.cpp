#include <cmath>

#include "impel/functional.h"
#include "tensor/draws.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

namespace {

void check_operands(const Tensor& q, const Tensor& k, const Tensor& v) {
  const bool fit = q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && q.dim(0) == k.dim(0) &&
                   q.dim(3) == k.dim(3) && q.dim(3) > 0 &&
                   k.shape().with_dim(3, 0) == v.shape().with_dim(3, 0);
  if (!fit) {
    fail("attention: q {}, k {} and v {} do not fit [batch, heads, sequence, depth]", q.shape(),
         k.shape(), v.shape());
  }
  if (k.dim(1) == 0 || q.dim(1) % k.dim(1) != 0) {
    fail("attention: {} key heads do not divide {} query heads", k.dim(1), q.dim(1));
  }
  if (!is_float(q.dtype()) || !is_float(k.dtype()) || !is_float(v.dtype())) {
    fail("attention takes floats, not {}, {} and {}", q.dtype(), k.dtype(), v.dtype());
  }
}

ir::Value lengths_input(const Tensor& lengths, int64_t batch, int64_t keys) {
  if (!is_integer(lengths.dtype()) || lengths.shape() != Shape{batch}) {
    fail("attention: the lengths must be integers [{}], not {}", batch, lengths.type());
  }
  return value_of(cast(clamp(cast(lengths, DType::I64), 0, keys), DType::I32));
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  check_operands(q, k, v);
  if (!(options.dropout >= 0 && static_cast<float>(options.dropout) < 1)) {
    fail("attention: the dropout probability must be at least 0 and below 1, not {}",
         options.dropout);
  }
  const DType dtype = promote(promote(q.dtype(), k.dtype()), v.dtype());
  const Shape scores{q.dim(0), q.dim(1), q.dim(2), k.dim(2)};
  const Axes sequence_first{0, 2, 1, 3};

  ir::Values inputs;
  const auto add = [&](ir::Value input) {
    inputs.push_back(std::move(input));
    return static_cast<int>(inputs.size()) - 1;
  };
  for (const Tensor& x : {q, k, v}) add(ir::permute(ir::cast(value_of(x), dtype), sequence_first));
  ir::AttentionAttrs attrs{
      .scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(q.dim(3)))),
      .dropout = static_cast<float>(options.dropout),
      .causal = options.causal != Causal::No,
      .from_end = options.causal == Causal::FromEnd};
  if (options.bias.defined()) {
    attrs.bias =
        add(stretch("attention's bias", widened("attention's bias", options.bias), scores));
  }
  if (options.mask.defined()) {
    if (options.mask.dtype() != DType::Bool) {
      fail("attention: the mask must be bool, not {}; pass numbers as the bias",
           options.mask.type());
    }
    attrs.mask = add(stretch("attention's mask", value_of(options.mask), scores));
  }
  if (options.lengths.defined()) {
    attrs.lengths = add(lengths_input(options.lengths, scores[0], scores[3]));
  }
  if (attrs.dropout > 0) {
    attrs.other_heads = options.heads_before + options.heads_after;
    const int64_t per_head = scores[2] * scores[3];
    const Draw draw = next_draw((scores[1] + attrs.other_heads) * per_head);
    Tensor first = wrap(draw.first_counter);
    if (options.heads_before > 0) first = first + options.heads_before * per_head;
    attrs.random = add(value_of(stack({wrap(draw.key), first})));
  }
  return wrap(ir::permute(ir::make(ir::Op::Attention, std::move(inputs), attrs), sequence_first));
}

}  // namespace impel
