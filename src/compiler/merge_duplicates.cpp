#include "base/random_bits.h"
#include "compiler/passes.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

uint64_t hash_of(const Node& node, const Values& inputs) {
  auto hash = static_cast<uint64_t>(node.op);
  const auto mix = [&](uint64_t part) { hash = random_bits(hash, part); };
  for (const Value& input : inputs) mix(std::hash<Value>{}(input));
  for (const int64_t size : node.types[0].shape) mix(size);
  if (node.op == Op::Constant) mix(node.get<ConstantAttrs>().value.whole());
  if (node.op == Op::Slice) {
    for (const int64_t start : node.get<WindowAttrs>().start) mix(start);
  }
  return hash;
}

struct Seen {
  const Node* node;
  Values inputs;
  Values outputs;
};

}  // namespace

Graph merge_duplicates(const Graph& graph) {
  std::unordered_multimap<uint64_t, Seen> seen;
  seen.reserve(graph.nodes.size());
  return rewrite(graph, [&](const Node& node, const Values& inputs) {
    const uint64_t hash = hash_of(node, inputs);
    for (auto [match, end] = seen.equal_range(hash); match != end; ++match) {
      const Seen& other = match->second;
      if (other.node->op == node.op && other.inputs == inputs && other.node->attrs == node.attrs) {
        return other.outputs;
      }
    }
    return seen.emplace(hash, Seen{&node, inputs, rebuild(node, inputs)})->second.outputs;
  });
}

}  // namespace impel::compiler
