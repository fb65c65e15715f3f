#include <algorithm>

#include "compiler/passes.h"
#include "ir/op_record.h"

namespace impel::compiler {

using namespace ir;

Graph decompose(const Graph& graph, const Target& target) {
  const auto lacks = [&](const Node& node) {
    return record(node.op).decompose != nullptr &&
           std::ranges::count(target.composites, node.op) == 0;
  };
  // A decomposition may itself hold composites and markers.
  Graph result = graph;
  while (std::ranges::any_of(result.nodes, [&](const NodePtr& node) { return lacks(*node); })) {
    result = rewrite(result, [&](const Node& node, const Values& inputs) {
      return lacks(node) ? record(node.op).decompose(inputs, node.attrs) : Values{};
    });
  }
  return result;
}

}  // namespace impel::compiler
