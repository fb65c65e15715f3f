#include "jobs/run_shards.h"

#include <algorithm>

#include "tensor/division.h"

namespace impel {

ShardPicker::ShardPicker(const distributed::Layout& layout)
    : layout_(layout), loads_(layout.column->size) {}

void ShardPicker::add(std::string_view prefix, const nn::NamedVariables& variables,
                      const nn::NamedTensors& own) {
  if (own.empty()) return;
  for (const auto& [name, variable] : variables) {
    const Tensor& values = own.at(name);
    const Variable local = detail::local(variable);
    const bool is_cut = local.id() != variable.id();
    const bool is_sharded = detail::division_of(local) != nullptr;
    bool writes = is_cut || layout_.row->rank == 0;
    if (!is_sharded) {
      const auto least = std::ranges::min_element(loads_);
      *least += values.type().bytes();
      writes = writes && least - loads_.begin() == layout_.column->rank;
    }
    if (!writes) continue;

    const std::string key = std::string(prefix) + name;
    tensors_[key] = values;
    if (!is_cut && !is_sharded) continue;
    Piece& piece = pieces_[key] = {variable.shape(), variable.shape().elements()};
    if (is_cut) {
      piece.run = detail::division_of(variable)->run;
      piece.hands = layout_.row->size;
      piece.hand = layout_.row->rank;
    }
    if (is_sharded) piece.first = values.elements() * layout_.column->rank;
  }
}

void ShardPicker::finish(TensorFile& file) const {
  file.tensors.insert(tensors_.begin(), tensors_.end());
  describe_pieces(pieces_, file);
}

}  // namespace impel
