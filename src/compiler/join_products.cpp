// A weight that is used at each step of a loop has a gradient that is a sum of thin products, each
// of which reads and writes the whole weight. a1 b1 + a2 b2 + ... is one product, of the a's side
// by side and the b's one above another.
#include <algorithm>
#include <unordered_set>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

// With fewer, the launches that join the factors eat up the gain.
constexpr size_t kLeastJoined = 4;

bool is_sum(const Node& node) { return is_map(node, Fn::Add); }

// Whether copying its factors moves less than adding up its result.
bool is_thin_product(const Value& x) {
  return x->op == Op::Matmul &&
         x->inputs[0].shape().elements() + x->inputs[1].shape().elements() < x.shape().elements();
}

// Factors that are transposed are joined as they lie in memory, which spares a copy of each.
Value join_factors(const Values& products, int side) {
  Values factors;
  for (const Value& product : products) factors.push_back(product->inputs[side]);
  const bool transposed =
      std::ranges::any_of(factors, [](const Value& x) { return x->op == Op::Permute; });
  if (transposed) std::ranges::transform(factors, factors.begin(), transpose);
  const int axis = factors[0].rank() - ((side == 0) == transposed ? 2 : 1);
  const Value joined = make(Op::Concat, std::move(factors), AxisAttrs{axis});
  return transposed ? transpose(joined) : joined;
}

// The values that nothing reads but one addition.
std::unordered_set<Value> sole_addends(const Graph& graph) {
  const auto uses = count_uses(graph);
  std::unordered_set<Value> addends;
  for (const NodePtr& node : graph.nodes) {
    for (const Value& input : node->inputs) {
      if (is_sum(*node) && uses.at(input) == 1) addends.insert(input);
    }
  }
  return addends;
}

}  // namespace

Graph join_products(const Graph& graph) {
  const std::unordered_set<Value> addends = sole_addends(graph);
  std::unordered_set<const Node*> partial_sums;
  for (const Value& addend : addends) {
    if (is_sum(*addend.node)) partial_sums.insert(addend.node.get());
  }
  return rewrite(graph, [&](const Node& node, const Values& in) -> Values {
    if (!is_sum(node) || partial_sums.contains(&node)) return {};
    Values products;
    Values others;
    // Each term as it was, which tells who reads it, and as it has been rewritten.
    std::vector<std::pair<Value, Value>> terms{{node.inputs[0], in[0]}, {node.inputs[1], in[1]}};
    while (!terms.empty()) {
      const auto [old, term] = std::move(terms.back());
      terms.pop_back();
      if (partial_sums.contains(old.node.get())) {
        for (const int i : {0, 1}) terms.emplace_back(old->inputs[i], term->inputs[i]);
      } else {
        (addends.contains(old) && is_thin_product(old) ? products : others).push_back(term);
      }
    }
    if (products.size() < kLeastJoined) return {};
    Value total = matmul(join_factors(products, 0), join_factors(products, 1));
    for (const Value& other : others) total = total + other;
    return {total};
  });
}

}  // namespace impel::compiler
