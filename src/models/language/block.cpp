#include "models/language/block.h"

#include <cmath>

namespace impel::language {

Attention::Attention(const AttentionNames& names, const StackDesign& stack, const Design& design)
    : norm(make_norm(names.norm, stack, design.info.width)),
      depth_(stack.depth),
      dropouts_(stack.dropouts) {
  const int64_t width = design.info.width;
  const auto projection = [&](const std::string& name, int64_t heads) {
    return make_linear(name, {width, heads * depth_, design.deviations.layers, stack.input_bias,
                              stack.transposed});
  };
  query_ = projection(names.query, stack.heads);
  key_ = projection(names.key, stack.key_heads);
  value_ = projection(names.value, stack.key_heads);
  joint_ = projection(names.joint, 3 * stack.heads);
  output_ = make_linear(names.output, {stack.heads * depth_, width, design.deviations.residual,
                                       stack.output_bias, stack.transposed});
}

void Attention::visit(nn::Visitor& visitor) {
  for (const Part* part : {&norm, &query_, &key_, &value_, &joint_, &output_}) part->visit(visitor);
}

void Attention::divide(const runtime::TeamPtr& ranks) {
  for (const Part* part : {&query_, &key_, &value_}) cut_outputs(*part, ranks);
  cut_outputs(joint_, ranks, 3);
  cut_inputs(output_, ranks);
}

Tensor Attention::by_head(const Tensor& x) const {
  return reshape(x, {x.dim(0), x.dim(1), x.dim(2) / depth_, depth_});
}

std::pair<Tensor, Memory> Attention::project(const Tensor& x, bool with_memory) const {
  const Tensor input = hand_out(output_, x);
  if (!joint_)
    return {by_head(apply_first(query_, input)), with_memory ? memorize(input) : Memory{}};
  const Tensors parts = split(apply_first(joint_, input), 3, 2);
  return {by_head(parts[0]), {by_head(parts[1]), by_head(parts[2])}};
}

Memory Attention::memorize(const Tensor& x) const {
  return {by_head(apply_first(key_, x)), by_head(apply_first(value_, x))};
}

Tensor Attention::attend(const Tensor& queries, const Memory& memory,
                         AttentionOptions options) const {
  const auto swapped = [](const Tensor& x) { return transpose(x, 1, 2); };
  options.dropout = training() ? dropouts_.attention : 0;
  const auto [rank, size] = ranks_of(output_);
  options.heads_before = rank * queries.dim(2);
  options.heads_after = (size - 1 - rank) * queries.dim(2);
  const Tensor mixed =
      attention(swapped(queries), swapped(memory.keys), swapped(memory.values), options);
  return drop(*this, apply_second(output_, flatten(swapped(mixed), 2)), dropouts_.after_attention);
}

Block::Block(size_t index, const StackDesign& stack, const Design& design)
    : index_(index),
      norm_first_(stack.norm_first),
      score_scale_(stack.score_scale.value_or(1 / std::sqrt(static_cast<double>(stack.depth))) /
                   static_cast<double>(stack.scale_by_layer ? index + 1 : 1)),
      activation_(stack.activation),
      dropouts_(stack.dropouts),
      self_(stack.names.self, stack, design) {
  if (!stack.names.cross.output.empty()) cross_.emplace(stack.names.cross, stack, design);
  const int64_t width = design.info.width;
  const FeedForwardNames& names = stack.names.feed;
  const LinearDesign widening{width, stack.inner, design.deviations.layers, stack.feed_bias,
                              stack.transposed};
  feed_norm_ = make_norm(names.norm, stack, width);
  gate_ = make_linear(names.gate, widening);
  up_ = make_linear(names.up, widening);
  down_ = make_linear(names.down, {stack.inner, width, design.deviations.residual, stack.feed_bias,
                                   stack.transposed});
}

void Block::visit(nn::Visitor& visitor) {
  visitor.child("", self_);
  if (cross_) visitor.child("", *cross_);
  for (const Part* part : {&feed_norm_, &gate_, &up_, &down_}) part->visit(visitor);
}

void Block::divide(const runtime::TeamPtr& ranks) {
  self_.divide(ranks);
  if (cross_) cross_->divide(ranks);
  for (const Part* part : {&gate_, &up_}) cut_outputs(*part, ranks);
  cut_inputs(down_, ranks);
}

Tensor Block::attend_to_itself(const Tensor& x, const Context& context) const {
  auto [queries, memory] = self_.project(x, true);
  if (context.rotation) {
    queries = (*context.rotation)(queries);
    memory.keys = (*context.rotation)(memory.keys);
  }
  AttentionOptions options = context.self;
  options.scale = score_scale_;
  return self_.attend(queries, context.recall ? context.recall(index_, memory) : memory, options);
}

Tensor Block::feed_forward(const Tensor& x) const {
  const Tensor input = hand_out(down_, x);
  Tensor inner = activation_(apply_first(gate_ ? gate_ : up_, input));
  if (gate_) inner = inner * apply_first(up_, input);
  inner = drop_inputs(down_, inner, training() ? dropouts_.inner : 0);
  return drop(*this, apply_second(down_, inner), dropouts_.after_feed);
}

Tensor Block::forward(Tensor x, const Context& context, const Memory& source) const {
  const auto add = [&](const Part& norm, const auto& layer) {
    x = norm_first_ ? x + layer(norm(x)) : norm(x + layer(x));
  };
  add(self_.norm, [&](const Tensor& y) { return attend_to_itself(y, context); });
  if (cross_) {
    add(cross_->norm, [&](const Tensor& y) {
      return cross_->attend(cross_->project(y, false).first, source,
                            {.lengths = context.source_lengths, .scale = score_scale_});
    });
  }
  add(feed_norm_, [&](const Tensor& y) { return feed_forward(y); });
  return x;
}

}  // namespace impel::language
