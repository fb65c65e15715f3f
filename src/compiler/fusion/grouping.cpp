// One sweep through the graph. A group stays open until something outside it reads one of its
// values, and a node joins the open groups that feed it. Since nothing yet depends on an open
// group, joining can never make a cycle, and no search is needed.
#include "compiler/fusion/grouping.h"

#include <algorithm>
#include <queue>
#include <unordered_set>
#include <utility>

#include "compiler/views.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

// A GPU's kernel has room for few more parameters.
constexpr int kMostOperands = 120;

// Each takes up to 2 KiB of a GPU's shared memory, of which OpenCL promises 32 KiB.
constexpr int kMostReductions = 14;

// How a node sees one of its inputs.
struct Edge {
  enum class Kind : uint8_t { InOrder, Spread, Rearranged };

  Kind kind;
  const Node* producer;
  Space spread;  // The broadcast axes, as reduced loops.
};

Edge edge_to(const Value& input) {
  const Node* producer = maker_of(input);
  const Value seen = past_reshape(input);
  if (seen.node.get() == producer) return {Edge::Kind::InOrder, producer};
  if (seen->op == Op::Broadcast && past_reshape(seen->inputs[0]).node.get() == producer) {
    return {Edge::Kind::Spread, producer, Space(seen.shape(), seen->inputs[0].shape())};
  }
  return {Edge::Kind::Rearranged, producer};
}

// A long reduction passes its parts through one more.
int most_operands(const Node& node) {
  const auto in_memory = [](const Value& input) { return base_of(input)->op != Op::Constant; };
  return static_cast<int>(std::ranges::count_if(node.inputs, in_memory)) +
         (node.op == Op::Reduce ? 2 : 1);
}

// The node whose bytes `x` stands for, if it is a dequantised value.
const Node* bytes_behind(const Value& x) {
  const Value& base = base_of(x);
  if (base->op != Op::Map) return nullptr;
  const Fn fn = base->get<MapAttrs>().fn;
  const Value& source = base->inputs[0];
  if (fn == Fn::Cast && is_integer(source.dtype()) && size_of(source.dtype()) == 1) {
    return maker_of(source);
  }
  const bool scales = (fn == Fn::Mul || fn == Fn::Sub) && base->inputs[1]->op == Op::Constant;
  return scales ? bytes_behind(source) : nullptr;
}

// Where two quantised branches meet, one has to wait in memory. It should do so as bytes.
std::unordered_set<const Node*> waiting_bytes(const Graph& graph) {
  std::unordered_set<const Node*> waiting;
  for (const NodePtr& node : graph.nodes) {
    if (node->op != Op::Map || node->inputs.size() != 2) continue;
    const Node* const a = bytes_behind(node->inputs[0]);
    const Node* const b = a == nullptr ? nullptr : bytes_behind(node->inputs[1]);
    if (b != nullptr && a != b) waiting.insert(a->serial < b->serial ? a : b);
  }
  return waiting;
}

class Grouper {
 public:
  Grouper(const Graph& graph, const Target& target)
      : target_(target), stored_(waiting_bytes(graph)) {}

  void add(const NodePtr& node, bool merge) {
    const bool joins = merge && (node->op == Op::Map || node->op == Op::Reduce) &&
                       node->inputs[0].shape().elements() > 0;
    const size_t own = start_group(node, joins);
    std::vector<Edge> edges;
    for (const Value& input : node->inputs) {
      if (is_computed(base_of(input)->op)) edges.push_back(edge_to(input));
    }
    for (const Edge& edge : edges) {
      const size_t source = places_.at(edge.producer).group;
      if (source == own || !open_[source]) continue;
      if (!joins || !absorb(own, source, *node, edges)) open_[source] = false;
    }
    if (joins && node->op == Op::Reduce) join_sibling(own, *node);
    if (stored_.contains(node.get())) open_[own] = false;
  }

  // Whether `node` sums up the rows of an open row kernel, which it cannot join and so would close.
  [[nodiscard]] bool interrupts(const Node& node) const {
    if (node.op != Op::Reduce) return false;
    const auto place = places_.find(maker_of(node.inputs[0]));
    return place != places_.end() && place->second.per_row && open_[place->second.group] &&
           groups_[place->second.group].spreads;
  }

  // As far as their inputs allow, launches go in the order of their first nodes.
  std::vector<Group> finish() && {
    std::vector<std::vector<size_t>> readers(groups_.size());
    std::vector<int> waits(groups_.size());
    using Entry = std::pair<uint64_t, size_t>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
    const auto release = [&](size_t g) { ready.emplace(groups_[g].members[0].node->serial, g); };

    for (size_t g = 0; g < groups_.size(); ++g) {
      std::vector<Member>& members = groups_[g].members;
      std::ranges::sort(members, {}, [](const Member& member) { return member.node->serial; });
      for (const Member& member : members) {
        for (const Value& input : member.node->inputs) {
          const auto source = places_.find(maker_of(input));
          if (source == places_.end() || source->second.group == g) continue;
          readers[source->second.group].push_back(g);
          ++waits[g];
        }
      }
      if (!members.empty() && waits[g] == 0) release(g);
    }

    std::vector<Group> ordered;
    while (!ready.empty()) {
      const size_t g = ready.top().second;
      ready.pop();
      for (const size_t reader : readers[g]) {
        if (--waits[reader] == 0) release(reader);
      }
      ordered.push_back(std::move(groups_[g]));
    }
    return ordered;
  }

 private:
  struct Place {
    size_t group;
    bool per_row;
  };

  // How two groups would sit in one. A group without reductions may become work for each row.
  struct Fit {
    std::optional<Space> space;
    bool spreads = false;
    bool source_per_row = false;
    bool own_per_row = false;
  };

  size_t start_group(const NodePtr& node, bool joins) {
    const bool reduces = node->op == Op::Reduce;
    const bool is_product = std::ranges::count(target_.epilogues, node->op) != 0;
    const Shape& shape = node->types[0].shape;
    groups_.push_back({.members = {{node, reduces}},
                       .space = Space(reduces ? node->inputs[0].shape() : shape, shape),
                       .has_product = is_product,
                       .operands = most_operands(*node),
                       .reductions = reduces ? 1 : 0});
    open_.push_back(joins || is_product);
    places_[node.get()] = {groups_.size() - 1, reduces};
    return groups_.size() - 1;
  }

  [[nodiscard]] Fit fit(const Group& own, const Group& source, const Node& node,
                        const Edge& edge) const {
    const bool made_per_row = places_.at(edge.producer).per_row;
    const bool read_per_row = node.op == Op::Map && places_.at(&node).per_row;
    if (edge.kind == Edge::Kind::Rearranged) return {};
    if (edge.kind == Edge::Kind::Spread) {
      const auto space = source.space.with(edge.spread);
      if (!made_per_row || read_per_row || !space) return {};
      return {.space = space->with(own.space), .spreads = true};
    }
    if (made_per_row == read_per_row) return {source.space.with(own.space)};
    if (made_per_row && !own.space.reduces()) {
      return {.space = source.space.with_rows(own.space), .own_per_row = true};
    }
    if (read_per_row && !source.space.reduces()) {
      return {.space = own.space.with_rows(source.space), .source_per_row = true};
    }
    return {};
  }

  // Every edge between the two groups must work, and in the same way.
  [[nodiscard]] Fit fit_all(size_t own, size_t source, const Node& node,
                            const std::vector<Edge>& edges) const {
    Fit all;
    for (const Edge& edge : edges) {
      if (places_.at(edge.producer).group != source) continue;
      Fit one = fit(groups_[own], groups_[source], node, edge);
      if (one.space && all.space) {
        if (one.own_per_row != all.own_per_row) return {};
        one.space = one.space->with(*all.space);
        one.spreads = one.spreads || all.spreads;
      }
      if (!one.space) return {};
      all = std::move(one);
    }
    return all;
  }

  // Leaves a group's product in a closed group of its own, and the epilogue where it was.
  void detach_product(size_t group) {
    std::vector<Member>& members = groups_[group].members;
    const auto product = std::ranges::find_if(
        members, [](const Member& member) { return member.node->op != Op::Map; });
    const NodePtr node = product->node;
    members.erase(product);
    groups_[group].has_product = false;
    open_[start_group(node, false)] = false;
  }

  // Whether the two may be one, with a product among them or `without` it.
  [[nodiscard]] bool allows(const Group& into, const Group& from, const Node& node,
                            const Fit& joint, bool without) const {
    const bool has_product = into.has_product || (from.has_product && !without);
    // Updates do better to share a launch with one another.
    if (has_product && node.phase == Phase::Update && target_.joins_updates) return false;
    if (has_product && joint.space->reduces()) return false;
    if (into.has_product && from.has_product) return false;
    const bool spreads = joint.spreads || into.spreads || from.spreads;
    return !spreads || joint.space->has_rows_within(target_.longest_row);
  }

  bool absorb(size_t own, size_t source, const Node& node, const std::vector<Edge>& edges) {
    const auto inside = [&](const Edge& edge) { return places_.at(edge.producer).group == source; };
    if (!have_room(groups_[own], groups_[source])) return false;
    Fit joint = fit_all(own, source, node, edges);
    if (!joint.space) return false;
    // After a library's product an epilogue is a kernel anyway, so it may as well reduce too.
    const bool detaches = target_.library_products && groups_[source].has_product &&
                          groups_[source].members.size() > 1 && joint.space->reduces();
    if (!allows(groups_[own], groups_[source], node, joint, detaches)) return false;
    if (detaches) detach_product(source);
    merge(own, source, std::move(joint), static_cast<int>(std::ranges::count_if(edges, inside)));
    return true;
  }

  // Sums down the columns of one array, such as a norm's two gradients, share their pass over it.
  void join_sibling(size_t own, const Node& node) {
    if (groups_[own].space.has_rows_within(INT64_MAX)) return;
    std::vector<const Node*> arrays;
    for (const Member& member : groups_[own].members) {
      for (const Value& input : member.node->inputs) {
        const Value& base = base_of(input);
        if (is_computed(base->op) && places_.at(base.node.get()).group != own &&
            base.shape().elements() == node.inputs[0].shape().elements()) {
          arrays.push_back(base.node.get());
        }
      }
    }
    for (const Node* array : arrays) {
      const Node* const sibling = std::exchange(last_sums_[array], &node);
      if (sibling == nullptr || sibling->phase != node.phase) continue;
      const size_t other = places_.at(sibling).group;
      if (other == own || !open_[other] || !have_room(groups_[own], groups_[other])) continue;
      if (auto space = groups_[own].space.with(groups_[other].space))
        merge(own, other, {std::move(space)}, 0);
    }
  }

  [[nodiscard]] bool have_room(const Group& a, const Group& b) const {
    return a.members.size() + b.members.size() <= target_.most_fused &&
           a.operands + b.operands <= kMostOperands &&
           a.reductions + b.reductions <= kMostReductions;
  }

  // `handed` values that were operands of both are then neither's.
  void merge(size_t own, size_t source, Fit joint, int handed) {
    Group& into = groups_[own];
    Group& from = groups_[source];
    Group merged{.space = std::move(joint.space).value(),
                 .has_product = into.has_product || from.has_product,
                 .spreads = joint.spreads || into.spreads || from.spreads,
                 .operands = into.operands + from.operands - handed,
                 .reductions = into.reductions + from.reductions};
    const auto take = [&](Group& part, bool per_row) {
      for (Member& member : part.members) {
        member.per_row = member.per_row || per_row;
        places_[member.node.get()] = {own, member.per_row};
        merged.members.push_back(std::move(member));
      }
      part.members.clear();
    };
    take(from, joint.source_per_row);
    take(into, joint.own_per_row);
    into = std::move(merged);
  }

  const Target& target_;
  std::unordered_set<const Node*> stored_;  // Each ends its group.
  std::vector<Group> groups_;               // Those absorbed by others are left empty.
  std::vector<bool> open_;
  std::unordered_map<const Node*, Place> places_;
  std::unordered_map<const Node*, const Node*> last_sums_;  // Of those whose kernels read an array.
};

}  // namespace

// The total of a loss would close the kernel of its rows before their gradient could join it. So
// such a node waits, with the rest of the forward pass that needs it, until something else does.
std::vector<Group> group_nodes(const Graph& graph, const Target& target, bool merge) {
  Grouper grouper(graph, target);
  std::vector<NodePtr> waiting;
  std::unordered_set<const Node*> unready;
  const auto catch_up = [&] {
    for (const NodePtr& node : std::exchange(waiting, {})) grouper.add(node, merge);
    unready.clear();
  };
  for (const NodePtr& node : graph.nodes) {
    if (!is_computed(node->op)) continue;
    const bool follows = std::ranges::any_of(
        node->inputs, [&](const Value& input) { return unready.contains(maker_of(input)); });
    // A collective keeps its place, or it might come to depend on one whose turn is later.
    if (node->phase == Phase::Forward && node->op != Op::Collective &&
        (follows || grouper.interrupts(*node))) {
      waiting.push_back(node);
      unready.insert(node.get());
      continue;
    }
    if (follows) catch_up();
    grouper.add(node, merge);
  }
  catch_up();
  return std::move(grouper).finish();
}

}  // namespace impel::compiler
