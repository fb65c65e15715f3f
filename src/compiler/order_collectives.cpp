// Ranks may have batches of unlike sizes, and so programs that are fused and scheduled differently.
// What is decided here rests only on the order in which the function was traced, and on the sizes
// of weights, so it is the same for all of them.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "compiler/passes.h"
#include "compiler/views.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

// Weights are gathered in bundles: large enough to hide the link's latency, and small enough that
// those alive at once are a small part of the model.
constexpr int64_t kMostBundleBytes = 16 << 20;
constexpr int64_t kFewestBundles = 16;

bool has_timing(const Node& node, Timing timing) {
  return node.op == Op::Collective && node.get<CollectiveAttrs>().timing == timing;
}

bool is_on_demand(const Value& x) { return has_timing(*maker_of(x), Timing::OnDemand); }

// Each bundle is started when the one before it is first used, and is dropped after the next.
class Bundler {
 public:
  explicit Bundler(const Graph& graph) {
    int64_t total = 0;
    for (const NodePtr& node : graph.nodes) {
      if (has_timing(*node, Timing::OnDemand)) total += node->types[0].bytes();
    }
    limit_ = std::min(kMostBundleBytes, total / kFewestBundles);
    for (const NodePtr& node : graph.nodes) {
      if (!is_computed(node->op)) continue;
      for (const Value& input : node->inputs) {
        if (is_on_demand(input)) uses_[node.get()].push_back(place_for(maker_of(input)));
      }
    }
  }

  Values rewritten(const Node& node, Values inputs) {
    if (has_timing(node, Timing::OnDemand)) {
      parts_[&node] = inputs[0];
      return {};
    }
    const auto uses = uses_.find(&node);
    if (uses == uses_.end()) return {};
    auto use = uses->second.begin();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_on_demand(node.inputs[i])) continue;
      const Place place = *use++;
      if (place.bundle + 1 < bundles_.size() && is_at_hand(bundles_[place.bundle + 1])) {
        start(bundles_[place.bundle]);
        start(bundles_[place.bundle + 1]);
      }
      inputs[i] = with_base(inputs[i], base_of(inputs[i]), gathered(place));
    }
    return rebuild(node, std::move(inputs));
  }

 private:
  struct Bundle {
    std::vector<const Node*> members;
    int64_t bytes = 0;
    Values outputs;
  };

  struct Place {
    size_t bundle;
    size_t member;
  };

  Place place_for(const Node* gather) {
    const auto known = latest_.find(gather);
    if (known != latest_.end() && known->second.bundle + 2 >= bundles_.size()) return known->second;
    const int64_t bytes = gather->types[0].bytes();
    if (bundles_.empty() || bundles_.back().bytes + bytes > limit_ ||
        bundles_.back().members[0]->attrs != gather->attrs) {
      bundles_.emplace_back();
    }
    bundles_.back().members.push_back(gather);
    bundles_.back().bytes += bytes;
    return latest_[gather] = {bundles_.size() - 1, bundles_.back().members.size() - 1};
  }

  // A part is nearly always a variable, which is there from the start.
  [[nodiscard]] Value part_of(const Node* gather) const {
    if (gather->inputs[0]->op == Op::Input) return gather->inputs[0];
    const auto made = parts_.find(gather);
    return made == parts_.end() ? Value{} : made->second;
  }

  [[nodiscard]] bool is_at_hand(const Bundle& bundle) const {
    return std::ranges::all_of(bundle.members, [&](const Node* each) { return !!part_of(each); });
  }

  void start(Bundle& bundle) const {
    if (!bundle.outputs.empty() || !is_at_hand(bundle)) return;
    Values parts;
    for (const Node* member : bundle.members) parts.push_back(part_of(member));
    bundle.outputs = rebuild(*bundle.members[0], std::move(parts));
  }

  Value gathered(const Place& place) {
    Bundle& bundle = bundles_[place.bundle];
    start(bundle);
    if (!bundle.outputs.empty()) return bundle.outputs[place.member];
    const Node* gather = bundle.members[place.member];
    return rebuild(*gather, {part_of(gather)})[0];
  }

  int64_t limit_;
  std::vector<Bundle> bundles_;
  std::unordered_map<const Node*, Place> latest_;
  std::unordered_map<const Node*, std::vector<Place>> uses_;
  std::unordered_map<const Node*, Value> parts_;
};

// One that starts early goes after the last collective that it depends on, and after the gathers
// that are started ahead by then. The others keep their order.
std::unordered_map<const Node*, int> turns_of(const Graph& graph) {
  constexpr size_t kGathersAhead = 2;
  std::vector<const Node*> fixed;
  std::unordered_map<const Node*, size_t> after;  // How many of those must come first.
  std::multimap<size_t, const Node*> line;
  size_t last_early = 0;
  for (const NodePtr& node : graph.nodes) {
    size_t count = 0;
    for (const Value& input : node->inputs) count = std::max(count, after[input.node.get()]);
    if (has_timing(*node, Timing::Early) || has_timing(*node, Timing::Streamed)) {
      const size_t most = std::min(count + kGathersAhead, fixed.size());
      while (count < most && has_timing(*fixed[count], Timing::OnDemand)) ++count;
      count = last_early = std::max(count, last_early);
    } else if (node->op == Op::Collective) {
      fixed.push_back(node.get());
      count = fixed.size();
    }
    after[node.get()] = count;
    if (node->op == Op::Collective) line.emplace(count, node.get());
  }
  std::unordered_map<const Node*, int> turns;
  for (const auto& [count, node] : line) turns.emplace(node, static_cast<int>(turns.size()));
  return turns;
}

}  // namespace

Graph order_collectives(const Graph& graph) {
  Bundler bundler(graph);
  const Graph bundled = rewrite(
      graph, [&](const Node& node, const Values& in) { return bundler.rewritten(node, in); });
  const std::unordered_map<const Node*, int> turns = turns_of(bundled);
  return rewrite(bundled, [&](const Node& node, const Values& inputs) -> Values {
    if (node.op != Op::Collective) return {};
    CollectiveAttrs attrs = node.get<CollectiveAttrs>();
    attrs.turn = turns.at(&node);
    return outputs_of(make(Op::Collective, inputs, std::move(attrs)).node);
  });
}

}  // namespace impel::compiler
