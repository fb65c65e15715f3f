#include "ir/node.h"

#include <algorithm>
#include <atomic>
#include <queue>

#include "ir/op_record.h"

namespace impel::ir {
namespace {

thread_local Phase thread_phase = Phase::Forward;
std::atomic<uint64_t> next_serial = 0;

}  // namespace

Phase current_phase() { return thread_phase; }

PhaseScope::PhaseScope(Phase phase) : previous_(thread_phase) { thread_phase = phase; }
PhaseScope::~PhaseScope() { thread_phase = previous_; }
void PhaseScope::advance(Phase phase) { thread_phase = phase; }

Node::Node(Op node_op, Values node_inputs, Attrs node_attrs)
    : op(node_op),
      phase(thread_phase),
      traced(op == Op::Input),
      serial(next_serial++),
      inputs(std::move(node_inputs)),
      attrs(std::move(node_attrs)) {
  reads_variable = op == Op::Data && get<DataAttrs>().of_variable;
  for (const Value& input : inputs) {
    traced = traced || input->traced;
    reads_variable = reads_variable || input->reads_variable;
  }
  types = record(op).infer(inputs, attrs);
}

// Left to itself, dropping a long chain would overflow the stack. The outermost destructor on a
// thread does the work instead, and those within it only hand their inputs over.
Node::~Node() {
  thread_local Values* orphans = nullptr;
  if (orphans != nullptr) {
    std::ranges::move(inputs, std::back_inserter(*orphans));
    return;
  }
  orphans = &inputs;
  while (!inputs.empty()) {
    const Value last = std::move(inputs.back());
    inputs.pop_back();
  }
  orphans = nullptr;
}

Value make(Op op, Values inputs, Attrs attrs) {
  return {std::make_shared<const Node>(op, std::move(inputs), std::move(attrs))};
}

Values outputs_of(const NodePtr& node) {
  Values outputs;
  outputs.reserve(node->types.size());
  for (int i = 0; i < std::ssize(node->types); ++i) outputs.push_back({node, i});
  return outputs;
}

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

std::vector<NodePtr> ancestors(const Values& roots, uint64_t since) {
  // The newest comes out first, and by then all its readers have, so each node is met in one run.
  using Entry = std::pair<uint64_t, const NodePtr*>;
  std::priority_queue<Entry> reached;
  const auto reach = [&](const Values& values) {
    for (const Value& value : values) {
      if (value->serial >= since) reached.emplace(value->serial, &value.node);
    }
  };
  std::vector<NodePtr> nodes;
  for (reach(roots); !reached.empty();) {
    const NodePtr& node = *reached.top().second;
    reached.pop();
    if (!nodes.empty() && nodes.back() == node) continue;
    nodes.push_back(node);
    reach(node->inputs);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace impel::ir
