#include "models/language/decoder.h"

#include <algorithm>

namespace impel::language {

Decoder::Decoder(const Model& model, const DecoderShape& shape, const CompileOptions& options)
    : model_(model),
      shape_(shape),
      options_(options),
      source_lengths_(zeros({rows()}, DType::I32)),
      lengths_(zeros({rows()}, DType::I32)),
      start_(compile(
          [this](const Tensor& ids, const Tensor& lengths) {
            return source_.empty() ? trace_prompts(ids, lengths) : trace_sources(ids, lengths);
          },
          options)) {
  for (int64_t i = 0; i < model.design.decoder.value().layers; ++i) {
    own_.emplace_back(model, rows(), shape.capacity);
    if (model.design.encoder) source_.emplace_back(model, rows(), shape.prompt_length);
  }
  compile_step();
}

void Decoder::compile_step() {
  step_ =
      compile([this](const Tensor& ids, const Tensor& parents) { return trace_step(ids, parents); },
              options_);
}

Tensor Decoder::for_each_beam(const Tensor& x) const {
  return shape_.beams == 1 ? x : take(x, floor_divide(arange(rows()), shape_.beams));
}

Tensor Decoder::trace_prompts(const Tensor& ids, const Tensor& lengths) {
  const auto keep = [&](size_t block, const Memory& memory) {
    own_[block].keys.assign(lengthened(for_each_beam(memory.keys), shape_.capacity));
    own_[block].values.assign(lengthened(for_each_beam(memory.values), shape_.capacity));
    return memory;
  };
  const Tensor states = model_.network.decoder.value().forward({.ids = ids, .recall = keep});
  lengths_.assign(for_each_beam(lengths));
  const Tensor last = squeeze(gather(states, reshape(lengths - 1, {-1, 1, 1}), 1), 1);
  return for_each_beam(model_.network.head.value().forward(last));
}

Tensor Decoder::trace_sources(const Tensor& ids, const Tensor& lengths) {
  const Network& network = model_.network;
  const std::vector<Memory> memories =
      network.decoder.value().memorize(network.encoder.value().forward({ids, lengths}));
  for (size_t i = 0; i < memories.size(); ++i) {
    source_[i].keys.assign(for_each_beam(memories[i].keys));
    source_[i].values.assign(for_each_beam(memories[i].values));
  }
  source_lengths_.assign(for_each_beam(lengths));
  lengths_.assign(zeros({rows()}, DType::I32));
  return trace_step(full({rows()}, model_.design.info.decoder_start_id, DType::I32),
                    arange(rows()));
}

Tensor Decoder::trace_step(const Tensor& ids, const Tensor& parents) {
  // A row that has ended is still run, and must stay within the context.
  const Tensor earlier = minimum(lengths_, shape_.limit - 1);
  const auto append = [&](Variable& kept, const Tensor& x) {
    const Tensor old = shape_.beams == 1 ? kept.value() : take(kept, parents);
    kept.assign(put(old, x, earlier));
    return kept.value();
  };
  Pass pass{.ids = unsqueeze(ids, 1),
            .recall =
                [&](size_t block, const Memory& memory) {
                  return Memory{append(own_[block].keys, memory.keys),
                                append(own_[block].values, memory.values)};
                },
            .earlier = earlier,
            .capacity = shape_.capacity};
  for (const Kept& kept : source_) pass.source.push_back({kept.keys, kept.values});
  if (!source_.empty()) pass.source_lengths = source_lengths_;
  const Tensor states = model_.network.decoder.value().forward(pass);
  lengths_.assign(earlier + 1);
  return model_.network.head.value().forward(squeeze(states, 1));
}

void Decoder::grow() {
  const UseDevice use(options_.device.value_or(default_device()));
  shape_.capacity = std::min(2 * shape_.capacity, shape_.limit);
  for (Kept& kept : own_) kept.grow_to(shape_.capacity);
  compile_step();
}

Tensor Decoder::start(const Tensor& ids, const Tensor& lengths) {
  longest_ = source_.empty() ? std::ranges::max(lengths.to_vector<int32_t>()) : 1;
  return start_(ids, lengths);
}

Tensor Decoder::step(const std::vector<int32_t>& ids, const std::vector<int32_t>& parents) {
  if (longest_++ == shape_.capacity && shape_.capacity < shape_.limit) grow();
  return step_.value()(Tensor(ids, {rows()}), Tensor(parents, {rows()}));
}

ProgramInfo Decoder::plan_start() const {
  return start_.plan(
      {{DType::I32, {shape_.prompts, shape_.prompt_length}}, {DType::I32, {shape_.prompts}}});
}

ProgramInfo Decoder::plan_step() const {
  return step_.value().plan({{DType::I32, {rows()}}, {DType::I32, {rows()}}});
}

}  // namespace impel::language
