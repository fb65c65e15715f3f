#include "models/language/slots.h"

#include <algorithm>
#include <bit>

#include "data/sequences.h"

namespace impel::language {
namespace {

// Makes `x` [1, length, heads, depth] the start of one row.
void put_row(Variable& kept, const Tensor& x, const Tensor& row) {
  const Shape& shape = kept.shape();
  const Tensor entry = reshape(lengthened(x, shape[1]), {1, 1, -1});
  kept.assign(reshape(put(reshape(kept, {1, shape[0], -1}), entry, row), shape.dims()));
}

}  // namespace

Slots::Slots(const Model& model, int64_t count, int64_t limit, const CompileOptions& options,
             int64_t capacity)
    : model_(model),
      limit_(limit),
      options_(options),
      lengths_(count, kIdle),
      source_lengths_(count, 1) {
  for (int64_t i = 0; i < model.design.decoder.value().layers; ++i) {
    own_.emplace_back(model, count, std::min(capacity, limit));
    if (model.design.encoder) source_.emplace_back(model, count, own_[0].capacity());
  }
  compile_both();
}

void Slots::compile_both() {
  start_ = compile([this](const Tensor& ids, const Tensor& length,
                          const Tensor& slot) { trace_start(ids, length, slot); },
                   options_);
  step_ = compile([this](const Tensor& ids, const Tensor& lengths,
                         const Tensor& sources) { return trace_step(ids, lengths, sources); },
                  options_);
}

void Slots::trace_start(const Tensor& ids, const Tensor& length, const Tensor& slot) {
  const Stack& decoder = model_.network.decoder.value();
  const auto keep = [&](size_t block, const Memory& memory) {
    Kept& kept = (has_encoder() ? source_ : own_)[block];
    put_row(kept.keys, memory.keys, slot);
    put_row(kept.values, memory.values, slot);
    return memory;
  };
  if (!has_encoder()) return void(decoder.forward({.ids = ids, .recall = keep}));
  const std::vector<Memory> memories =
      decoder.memorize(model_.network.encoder.value().forward({ids, length}));
  for (size_t block = 0; block < memories.size(); ++block) keep(block, memories[block]);
}

Tensor Slots::trace_step(const Tensor& ids, const Tensor& lengths, const Tensor& sources) {
  const int64_t rows = ids.dim(0);
  const int64_t others = std::ssize(lengths_) - rows;
  const Tensor places = pad(lengths, {0}, {others}, kIdle);
  const auto first_rows = [&](const Variable& kept) { return slice(kept, 0, 0, rows); };
  const auto append = [&](Variable& kept, const Tensor& x) {
    kept.assign(put(kept, pad(x, {0, 0, 0, 0}, {others, 0, 0, 0}), places));
    return first_rows(kept);
  };
  Pass pass{.ids = unsqueeze(ids, 1),
            .recall =
                [&](size_t block, const Memory& memory) {
                  return Memory{append(own_[block].keys, memory.keys),
                                append(own_[block].values, memory.values)};
                },
            .earlier = maximum(lengths, 0),
            .capacity = own_[0].capacity()};
  for (const Kept& kept : source_)
    pass.source.push_back({first_rows(kept.keys), first_rows(kept.values)});
  if (has_encoder()) pass.source_lengths = sources;
  return model_.network.head.value().forward(
      squeeze(model_.network.decoder.value().forward(pass), 1));
}

void Slots::make_room(std::vector<Kept>& all, int64_t length) {
  if (length <= all[0].capacity()) return;
  const UseDevice use(options_.device.value_or(default_device()));
  // All or none, if the memory runs out.
  std::vector<Kept> grown = all;
  for (Kept& kept : grown) {
    kept.grow_to(
        std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))), limit_));
  }
  all = std::move(grown);
  compile_both();
}

// A decoder's prompt leaves its last token to a step, which it shares with the other slots.
int32_t Slots::start(int64_t slot, std::span<const int32_t> prompt) {
  const LanguageModelInfo& info = model_.design.info;
  const std::span<const int32_t> read = prompt.first(prompt.size() - (has_encoder() ? 0 : 1));
  if (!read.empty()) {
    const Tensors padded = data::pad_rows({&read, 1}, info.pad_id, limit_);
    make_room(has_encoder() ? source_ : own_, padded[0].dim(1));
    start_.value()(padded[0], padded[1], Tensor({static_cast<int32_t>(slot)}, {1}));
  }
  source_lengths_[slot] = static_cast<int32_t>(prompt.size());
  lengths_[slot] = has_encoder() ? 0 : static_cast<int32_t>(read.size());
  return has_encoder() ? info.decoder_start_id : prompt.back();
}

Tensor Slots::step(const std::vector<int32_t>& ids) {
  const Shape rows{std::ssize(ids)};
  const auto lengths = std::span(lengths_).first(ids.size());
  make_room(own_, std::ranges::max(lengths) + 1);
  const Tensor scores =
      step_.value()(Tensor(ids, rows), Tensor(std::span<const int32_t>(lengths), rows),
                    Tensor(std::span<const int32_t>(source_lengths_).first(ids.size()), rows));
  for (int32_t& length : lengths) length += length == kIdle ? 0 : 1;
  return scores;
}

ProgramInfo Slots::plan_step(int64_t rows) const {
  return step_.value().plan(std::vector<TensorType>(3, {DType::I32, {rows}}));
}

}  // namespace impel::language
