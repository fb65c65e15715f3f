// Writes each group of nodes as one fused node. The groups are chosen in fusion/grouping.cpp.
#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "compiler/fusion/grouping.h"
#include "compiler/passes.h"
#include "compiler/views.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::compiler {
namespace {

using namespace ir;
using Kind = Instruction::Kind;
using NodeSet = std::unordered_set<const Node*>;

// What stands in the new graph for values of the old one.
class Translation {
 public:
  void set(const Value& old, Value fresh) { values_[old] = std::move(fresh); }

  // Views and leaves are made again when they are first asked for.
  Value operator()(const Value& old) {
    std::vector<const Value*> missing;
    for (const Value* x = &old; !values_.contains(*x); x = (*x)->inputs.data()) {
      missing.push_back(x);
      if (is_leaf((*x)->op)) break;
    }
    for (const Value* x : std::views::reverse(missing)) {
      const Node& node = *x->node;
      set(*x, is_leaf(node.op) ? *x : rebuild(node, {values_.at(node.inputs[0])})[0]);
    }
    return values_.at(old);
  }

  Values operator()(Values old) {
    for (Value& value : old) value = (*this)(value);
    return old;
  }

 private:
  std::unordered_map<Value, Value> values_;
};

class RegionWriter {
 public:
  RegionWriter(const Group& group, Translation& translate) : translate_(translate) {
    region_.domain = group.space.shape();
    region_.reduced = group.space.reduced_axes();
    if (!region_.reduced.empty()) {
      region_.kind = group.spreads ? Region::Kind::Row : Region::Kind::Reduce;
    }
    if (group.has_product) inputs_.resize(2);
    for (const Member& member : group.members) {
      const int position = write(*member.node, member.per_row);
      positions_[member.node.get()] = position;
    }
  }

  // `stored` are the nodes that are needed outside their groups, and `updates` those among them
  // that become variables.
  void finish(const Group& group, const NodeSet& stored, const NodeSet& updates) && {
    std::vector<NodePtr> outputs;
    for (const Member& member : group.members) {
      if (stored.contains(member.node.get())) outputs.push_back(member.node);
    }
    if (region_.product) region_.product->output = place_product(group, updates, outputs);
    for (const NodePtr& node : outputs) {
      region_.results.push_back(positions_.at(node.get()));
      region_.types.push_back(node->types[0]);
    }
    const Value fused =
        make(Op::Fused, std::move(inputs_), std::make_shared<const Region>(std::move(region_)));
    for (int i = 0; i < std::ssize(outputs); ++i) translate_.set({outputs[i]}, {fused.node, i});
  }

 private:
  int append(Instruction instruction) {
    region_.body.push_back(std::move(instruction));
    return static_cast<int>(region_.body.size()) - 1;
  }

  int write(const Node& node, bool per_row) {
    const DType dtype = node.types[0].dtype;
    if (node.op == Op::Reduce) {
      const int arg = read(node.inputs[0], false);
      return append({Kind::Reduce, dtype, true, node.get<ReduceAttrs>().fn, {arg}});
    }
    if (node.op == Op::Map) {
      std::vector<int> args;
      for (const Value& input : node.inputs) args.push_back(read(input, per_row));
      return append({Kind::Map, dtype, per_row, node.get<MapAttrs>().fn, std::move(args)});
    }
    std::ranges::copy(translate_(node.inputs), inputs_.begin());
    region_.product = {node.op, node.attrs, node.types[0], record(node.op).flops(node)};
    product_ = &node;
    return append({Kind::Product, dtype});
  }

  int read(const Value& input, bool per_row) {
    const auto member = positions_.find(maker_of(input));
    const bool inside = member != positions_.end();
    if (inside && region_.body[member->second].per_row == per_row) return member->second;

    const auto [known, fresh] = reads_.try_emplace({input->serial, input.index, per_row});
    if (!fresh) return known->second;
    if (inside) {
      return known->second =
                 append({.kind = Kind::Spread, .dtype = input.dtype(), .args = {member->second}});
    }
    inputs_.push_back(reshape(translate_(input), per_row ? region_.row_shape() : region_.domain));
    const int index = static_cast<int>(inputs_.size()) - 1;
    return known->second = append({Kind::Load, input.dtype(), per_row, Fn::Copy, {index}});
  }

  // The product is written into an output of its type. A variable would not do, since the epilogue
  // may still need its old value; failing any other, the product gets an output that no one reads.
  int place_product(const Group& group, const NodeSet& updates, std::vector<NodePtr>& outputs) {
    auto place = std::ranges::find(outputs, product_, &NodePtr::get);
    if (place == outputs.end()) {
      place = std::ranges::find_if(outputs, [&](const NodePtr& node) {
        return node->types[0].dtype == product_->types[0].dtype && !updates.contains(node.get());
      });
    }
    if (place != outputs.end()) return static_cast<int>(place - outputs.begin());
    const auto is_product = [&](const Member& member) { return member.node.get() == product_; };
    outputs.push_back(std::ranges::find_if(group.members, is_product)->node);
    return static_cast<int>(outputs.size()) - 1;
  }

  Translation& translate_;
  Region region_;
  Values inputs_;
  const Node* product_ = nullptr;
  std::unordered_map<const Node*, int> positions_;
  std::map<std::tuple<uint64_t, int, bool>, int> reads_;
};

NodeSet nodes_needed_outside(const Graph& graph, const std::vector<Group>& groups) {
  NodeSet needed;
  for (const Value& output : graph.outputs()) needed.insert(maker_of(output));
  for (const Group& group : groups) {
    NodeSet inside;
    for (const Member& member : group.members) {
      inside.insert(member.node.get());
      for (const Value& input : member.node->inputs) {
        const Node* producer = maker_of(input);
        if (!inside.contains(producer)) needed.insert(producer);
      }
    }
  }
  return needed;
}

bool only_counts(const Value& x) {
  const auto is_position = [](const Value& input) { return base_of(input)->op == Op::Iota; };
  const auto is_free = [&](const Value& input) {
    return is_position(input) || base_of(input)->op == Op::Constant ||
           base_of(input).shape().elements() == 1;
  };
  return x->op == Op::Map && x.dtype() == DType::I64 && std::ranges::all_of(x->inputs, is_free) &&
         std::ranges::any_of(x->inputs, is_position);
}

// Draws of one shape share their counters, which cost less to work out again than to load.
Graph repeat_counters(const Graph& graph) {
  return rewrite(graph, [](const Node& node, Values inputs) -> Values {
    if (node.op != Op::Map || std::ranges::none_of(inputs, only_counts)) return {};
    for (Value& input : inputs) {
      if (only_counts(input)) input = make(Op::Map, input->inputs, input->attrs);
    }
    return rebuild(node, std::move(inputs));
  });
}

}  // namespace

Graph fuse(const Graph& unfused, const Target& target, bool merge) {
  const Graph graph = merge ? repeat_counters(unfused) : unfused;
  const std::vector<Group> groups = group_nodes(graph, target, merge);
  const NodeSet stored = nodes_needed_outside(graph, groups);
  NodeSet updates;
  for (const Update& update : graph.updates) updates.insert(maker_of(update.value));

  Translation translate;
  for (const Group& group : groups) {
    const NodePtr& last = group.members.back().node;
    const PhaseScope phase(last->phase);
    if (last->op == Op::Map || last->op == Op::Reduce) {
      RegionWriter(group, translate).finish(group, stored, updates);
      continue;
    }
    for (const Value& output : rebuild(*last, translate(last->inputs))) {
      translate.set({last, output.index}, output);
    }
  }
  return graph.with_outputs(translate(graph.outputs()));
}

}  // namespace impel::compiler
