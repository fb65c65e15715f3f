// Writing an import back: the file as it was read, with the tensors that have changed.
#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "impel/ops.h"
#include "models/onnx/import.h"

namespace impel {
namespace onnx {
namespace {

// What takes the place of a stored tensor, and of a node that copied one.
struct Changes {
  std::map<const StoredTensor*, Tensor> tensors;
  std::map<const Node*, StoredTensor> copies;
};

StoredTensor restored(StoredTensor stored, const Tensor& value) {
  const DType dtype = held_as(stored.type).value_or(value.dtype());
  const StoredTensor made = to_stored("", cast(value, dtype), stored.type);
  stored.dims = made.dims;
  stored.data = made.data;
  return stored;
}

Changes changes_in(const Import& import, const nn::NamedTensors& weights) {
  const auto value_in = [&](int id) {
    const Slot& slot = import.slots[id];
    if (!slot.variable.defined()) return slot.constant;
    const auto adapter = import.adapters.find(id);
    if (adapter == import.adapters.end()) return weights.at(slot.name);
    const auto& [layer, lora, in_first] = adapter->second;
    const Tensor update =
        matmul(weights.at(layer + ".lora_B.weight"), weights.at(layer + ".lora_A.weight")) *
        lora.scale;
    return weights.at(slot.name) + (in_first ? transpose(update) : update);
  };
  Changes changes;
  for (int id = 0; id < std::ssize(import.slots); ++id) {
    const Slot& slot = import.slots[id];
    const bool changed = slot.replaced || import.adapters.contains(id) ||
                         (slot.variable.defined() && slot.variable.version() > 0);
    if (slot.copied_by == nullptr) {
      if (changed) changes.tensors.emplace(slot.stored, value_in(id));
    } else if (changed || changes.tensors.contains(slot.stored)) {
      StoredTensor own = changed ? restored(*slot.stored, value_in(id)) : *slot.stored;
      own.name = slot.copied_by->outputs[0];
      changes.copies.emplace(slot.copied_by, std::move(own));
    }
  }
  return changes;
}

// `copy` starts as a copy of `graph`.
void apply_changes(const Changes& changes, const Graph& graph, Graph& copy) {
  const auto update = [&](const std::vector<StoredTensor>& from, std::vector<StoredTensor>& to) {
    for (size_t i = 0; i < from.size(); ++i) {
      const auto found = changes.tensors.find(&from[i]);
      if (found != changes.tensors.end()) to[i] = restored(from[i], found->second);
    }
  };
  update(graph.initializers, copy.initializers);
  std::vector<Node> kept;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (const auto own = changes.copies.find(&node); own != changes.copies.end()) {
      copy.initializers.push_back(own->second);
      continue;
    }
    kept.push_back(std::move(copy.nodes[n]));
    for (size_t a = 0; a < node.attributes.size(); ++a) {
      Attribute& attribute = kept.back().attributes[a];
      update(node.attributes[a].tensors, attribute.tensors);
      if (attribute.graphs.empty()) continue;
      apply_changes(changes, node.attributes[a].graphs[0], attribute.graphs[0]);
    }
  }
  copy.nodes = std::move(kept);
}

}  // namespace

Model with_weights(const Import& import, const nn::NamedTensors& weights) {
  Model model = import.model;
  apply_changes(changes_in(import, weights), import.model.graph, model.graph);
  // Before version 4, every initializer had to be an input too.
  if (model.graph.initializers.size() > import.model.graph.initializers.size()) {
    model.ir_version = std::max<int64_t>(model.ir_version, 4);
  }
  return model;
}

}  // namespace onnx

void OnnxModel::save(const Path& file) const {
  onnx::write_model(onnx::with_weights(*import_, nn::values_of(state())), file);
}

std::vector<std::byte> OnnxModel::to_bytes() const {
  const std::string text = onnx::to_bytes(onnx::with_weights(*import_, nn::values_of(state())));
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

SavedModel OnnxModel::description() const {
  SavedModel saved;
  saved.config = fmt::format(R"({{"model_type": "onnx", "batch_norm_frozen": {}}})",
                             import_->frozen_statistics.get());
  saved.write_onnx = [import = import_](const nn::NamedTensors& weights, const Path& file,
                                        const std::function<void()>& ready) {
    onnx::write_model(onnx::with_weights(*import, weights), file, onnx::kMostFileBytes, ready);
  };
  return saved;
}

}  // namespace impel
