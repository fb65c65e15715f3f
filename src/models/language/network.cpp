#include "models/language/network.h"

#include "base/fail.h"

namespace impel::language {

Stack::Stack(const StackDesign& stack, const Design& design)
    : design_(stack), pad_id_(design.info.pad_id) {
  const StackNames& names = stack.names;
  const int64_t width = design.info.width;
  const double deviation = design.deviations.tokens;
  const auto pad_if = [&](bool holds) { return holds ? std::optional(pad_id_) : std::nullopt; };
  tokens_ = make_embedding(names.tokens, {design.info.vocabulary, width}, deviation,
                           pad_if(!design.pad_learns));
  positions_ = make_embedding(names.positions, {stack.position_rows, width}, deviation,
                              pad_if(stack.positions_follow_pad));
  types_ = make_embedding(names.types, {stack.types, width}, deviation);
  first_norm_ = make_norm(names.first_norm, stack, width);
  relative_bias_ = make_embedding(names.relative_bias, {stack.relative.count, stack.heads},
                                  design.deviations.layers);
  for (int64_t i = 0; i < stack.layers; ++i) blocks_.emplace_back(i, stack, design);
  last_norm_ = make_norm(names.last_norm, stack, width);
}

void Stack::visit(nn::Visitor& visitor) {
  for (const Part* part : {&tokens_, &positions_, &types_, &first_norm_, &relative_bias_}) {
    part->visit(visitor);
  }
  visitor.children(design_.names.blocks, blocks_);
  last_norm_.visit(visitor);
}

void Stack::divide(const runtime::TeamPtr& ranks) {
  const auto check = [&](int64_t count, std::string_view what) {
    if (count % ranks->size == 0) return;
    fail("a tensor-parallel degree of {} does not divide the model's {} {}", ranks->size, count,
         what);
  };
  check(design_.heads, "attention heads");
  check(design_.key_heads, "key heads");
  check(design_.inner, "feed-forward units");
  for (Block& block : blocks_) block.divide(ranks);
}

ir::Ranks Stack::ranks() const {
  return blocks_.empty() ? ir::Ranks{} : ranks_of(blocks_[0].output());
}

Tensor Stack::positions_of(const Pass& pass) const {
  const Tensor counted = cast(pass.ids != pad_id_, DType::I64);
  Tensor positions =
      design_.positions_follow_pad ? cumsum(counted, 1) : unsqueeze(arange(pass.ids.dim(1)), 0);
  if (pass.earlier.defined()) positions = positions + unsqueeze(pass.earlier, 1);
  return design_.positions_follow_pad ? positions * counted + pad_id_ : positions;
}

Tensor Stack::embed(const Pass& pass, const Tensor& positions) const {
  Tensor x = tokens_(pass.ids);
  if (design_.token_scale != 1) x = x * design_.token_scale;
  if (types_) {
    const bool has_types = pass.types.defined() && design_.types > 1;
    x = x + types_(has_types ? pass.types : zeros({1, 1}, DType::I64));
  }
  if (positions_) x = x + positions_(positions);
  if (design_.sinusoids) {
    x = x + where(unsqueeze(positions, 2) == pad_id_, 0, sinusoids(positions, x.dim(2)));
  }
  return drop(*this, first_norm_(x), design_.dropouts.embedding);
}

Tensor Stack::forward(const Pass& pass) const {
  const Tensor positions = positions_of(pass);
  const bool continues = pass.earlier.defined();
  Context context{.source_lengths = pass.source_lengths, .recall = pass.recall};
  if (continues) {
    context.self.lengths = pass.earlier + 1;
  } else if (design_.causal) {
    context.self.causal = Causal::FromStart;  // Which hides the padding too.
  } else {
    context.self.lengths = pass.lengths;
  }
  if (!design_.rotary.frequencies.empty()) context.rotation.emplace(design_.rotary, positions);
  if (relative_bias_) {
    const int64_t keys = continues ? pass.capacity : pass.ids.dim(1);
    context.self.bias =
        permute(relative_bias_(relative_buckets(design_.relative, design_.causal, positions, keys)),
                {0, 3, 1, 2});
    if (const auto [rank, size] = ranks(); size > 1) {
      context.self.bias = split(hand_out(blocks_[0].output(), context.self.bias), size, 1)[rank];
    }
  }

  Tensor x = embed(pass, positions);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    x = blocks_[i].forward(x, context, pass.source.empty() ? Memory{} : pass.source[i]);
  }
  return drop(*this, last_norm_(x), design_.dropouts.last);
}

std::vector<Memory> Stack::memorize(const Tensor& encoded) const {
  std::vector<Memory> memories;
  memories.reserve(blocks_.size());
  const Tensor input = blocks_.empty() ? encoded : hand_out(blocks_[0].output(), encoded);
  for (const Block& block : blocks_) memories.push_back(block.memorize(input));
  return memories;
}

HeadLayers::HeadLayers(const Design& design, const Variable& token_weights) : design_(design.head) {
  const LanguageModelInfo& info = design.info;
  const double deviation = design.deviations.layers;
  dense_ = make_linear(design_.dense, {info.width, info.width, deviation});
  if (design.encoder) norm_ = make_norm(design_.norm, *design.encoder, info.width);
  const int64_t outputs = info.labels.empty() ? info.vocabulary : std::ssize(info.labels);
  output_ = make_linear(design_.output, {info.width, outputs, deviation, design_.bias});
  if (design_.tied) output_.as<nn::Linear>().weight = token_weights;
}

void HeadLayers::visit(nn::Visitor& visitor) {
  if (!design_.bias_alias.empty()) {
    visitor.parameter(design_.bias_alias, output_.as<nn::Linear>().bias);
  }
  for (const Part* part : {&dense_, &norm_, &output_}) part->visit(visitor);
}

Tensor HeadLayers::forward(Tensor x) const {
  x = drop(*this, x, design_.first_dropout);
  if (dense_) x = norm_(design_.activation(dense_(x)));
  if (design_.scale != 1) x = x * design_.scale;
  return output_(drop(*this, x, design_.last_dropout));
}

Network::Network(const Design& design)
    : kind_(design.info.head),
      prefix_(kind_ == HeadKind::None ? "" : design.prefix),
      shared_(design.shared) {
  if (design.encoder) encoder.emplace(*design.encoder, design);
  if (design.decoder) decoder.emplace(*design.decoder, design);
  if (encoder && decoder) decoder->token_weights() = encoder->token_weights();
  if (kind_ != HeadKind::None) head.emplace(design, (encoder ? encoder : decoder)->token_weights());
}

void Network::visit(nn::Visitor& visitor) {
  if (!shared_.empty()) visitor.parameter(prefix_ + shared_ + ".weight", encoder->token_weights());
  const std::string_view base = std::string_view(prefix_).substr(0, prefix_.find('.'));
  if (encoder) visitor.child(base, *encoder);
  if (decoder) visitor.child(base, *decoder);
  if (head) visitor.child("", *head);
}

Tensor Network::forward(const TextInputs& inputs) const {
  Tensor x = (encoder ? encoder : decoder)->forward({inputs.ids, inputs.lengths, inputs.types});
  if (encoder && decoder) {
    x = decoder->forward({.ids = inputs.decoder_ids,
                          .source = decoder->memorize(x),
                          .source_lengths = inputs.lengths});
  }
  if (kind_ == HeadKind::Sequence) {
    x = squeeze(slice(x, 1, 0, 1), 1);
  } else if (inputs.places.defined()) {
    x = gather(x, unsqueeze(inputs.places, 2), 1);
  }
  return head ? head->forward(x) : x;
}

}  // namespace impel::language
