#include <algorithm>

#include "compiler/passes.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

bool is_empty(const TensorType& type) { return type.shape.elements() == 0; }

// What fills output `index` when there is nothing to compute it from.
Number value_from_nothing(const Node& node, size_t index) {
  if (node.op == Op::Reduce) return identity_of(node.get<ReduceAttrs>().fn, node.types[0].dtype);
  if (node.op == Op::Pad) return node.get<WindowAttrs>().fill;
  if (node.op == Op::Attention && index == 1) return Number::from_real(-kInfinity);
  return {};
}

}  // namespace

Graph remove_empty(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Values& inputs) -> Values {
    if (!std::ranges::all_of(node.types, is_empty)) {
      if (node.op == Op::Host || node.op == Op::Collective) return {};
      if (std::ranges::none_of(inputs, is_empty, &Value::type)) return {};
      if (node.op == Op::Concat) {
        Values parts = inputs;
        std::erase_if(parts, [](const Value& part) { return is_empty(part.type()); });
        return rebuild(node, std::move(parts));
      }
    }
    Values outputs;
    for (const TensorType& type : node.types) {
      outputs.push_back(constant(type, value_from_nothing(node, outputs.size())));
    }
    return outputs;
  });
}

}  // namespace impel::compiler
