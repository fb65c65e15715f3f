#include "ir/graph.h"

#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "ir/build.h"
#include "ir/node_table.h"
#include "ir/op_record.h"

namespace impel::ir {

Graph::Graph(Values graph_inputs, Values graph_results, std::vector<Update> graph_updates)
    : inputs(std::move(graph_inputs)),
      results(std::move(graph_results)),
      updates(std::move(graph_updates)),
      nodes(ancestors(outputs())) {}

Values Graph::outputs() const {
  Values values = results;
  for (const Update& update : updates) values.push_back(update.value);
  return values;
}

Graph Graph::with_outputs(const Values& outputs) const {
  auto next = outputs.begin() + std::ssize(results);
  Values new_results(outputs.begin(), next);
  std::vector<Update> new_updates = updates;
  for (Update& update : new_updates) update.value = *next++;
  return {inputs, std::move(new_results), std::move(new_updates)};
}

Graph rewrite(const Graph& graph, Rule rule) {
  NodeTable<size_t> rewritten(graph.nodes.size());  // Where its outputs start in `made`.
  Values made;
  const auto translate = [&](const Values& values) {
    Values translated;
    translated.reserve(values.size());
    for (const Value& value : values) {
      const size_t* const first = rewritten.find(*value.node);
      translated.push_back(first == nullptr ? value : made[*first + value.index]);
    }
    return translated;
  };
  // Until a rule first applies, the old nodes will do: they are still in order.
  for (const NodePtr& node : graph.nodes) {
    if (node->op == Op::Input) continue;
    const PhaseScope phase(node->phase);
    Values inputs = made.empty() ? Values{} : translate(node->inputs);
    Values outputs = rule(*node, made.empty() ? node->inputs : inputs);
    if (outputs.empty() && made.empty()) continue;
    if (outputs.empty()) outputs = rebuild(*node, std::move(inputs));
    if (!std::ranges::equal(outputs, node->types, {}, &Value::type)) {
      fail<InternalError>("a rewrite changed the type of a {} node", record(node->op).name);
    }
    rewritten.insert(*node, made.size());
    std::ranges::move(outputs, std::back_inserter(made));
  }
  return made.empty() ? graph : graph.with_outputs(translate(graph.outputs()));
}

std::unordered_map<Value, int> count_uses(const Graph& graph) {
  std::unordered_map<Value, int> uses;
  uses.reserve(graph.nodes.size());
  for (const NodePtr& node : graph.nodes) {
    for (const Value& input : node->inputs) ++uses[input];
  }
  for (const Value& output : graph.outputs()) ++uses[output];
  return uses;
}

bool same_structure(const Graph& a, const Graph& b) {
  if (a.nodes.size() != b.nodes.size()) return false;
  std::unordered_map<const Node*, const Node*> partner;
  const auto same_node = [&](const NodePtr& x, const NodePtr& y) {
    return partner.emplace(x.get(), y.get()).first->second == y.get() && x->op == y->op &&
           x->attrs == y->attrs;
  };
  const auto same_value = [&](const Value& x, const Value& y) {
    return x.index == y.index && partner.at(x.node.get()) == y.node.get();
  };
  return std::ranges::equal(a.inputs, b.inputs, same_node, &Value::node, &Value::node) &&
         std::ranges::equal(a.nodes, b.nodes,
                            [&](const NodePtr& x, const NodePtr& y) {
                              return same_node(x, y) &&
                                     std::ranges::equal(x->inputs, y->inputs, same_value);
                            }) &&
         std::ranges::equal(a.outputs(), b.outputs(), same_value) &&
         std::ranges::equal(a.updates, b.updates, {}, &Update::input, &Update::input);
}

void verify(const Graph& graph) {
  NodeTable<bool> defined(graph.nodes.size());
  const auto check_defined = [&](const Values& values, std::string_view user) {
    for (const Value& value : values) {
      if (defined.find(*value.node) == nullptr || value.index >= std::ssize(value->types)) {
        fail<InternalError>("{} uses a value that is not defined before it", user);
      }
    }
  };
  for (const Value& input : graph.inputs) defined.insert(*input.node);
  for (const NodePtr& node : graph.nodes) {
    const OpRecord& op = record(node->op);
    if (node->op == Op::Data || (node->op == Op::Input && defined.find(*node) == nullptr)) {
      fail<InternalError>("the graph reads data that is not among its inputs");
    }
    check_defined(node->inputs, op.name);
    if (op.infer(node->inputs, node->attrs) != node->types) {
      fail<InternalError>("a {} node breaks its shape rule", op.name);
    }
    defined.insert(*node);
  }
  check_defined(graph.outputs(), "an output");
  for (const Update& update : graph.updates) {
    const TensorType& type = graph.inputs.at(update.input).type();
    if (update.value.type() != type) {
      fail<InternalError>("an input of type {} is updated with {}", type, update.value.type());
    }
  }
}

}  // namespace impel::ir
