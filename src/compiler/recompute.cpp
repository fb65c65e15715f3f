// Recomputation repeats whole launches, after fusion, so that the values are the same to the bit in
// any precision. The forward pass is cut into segments where little crosses, and what lives only
// within a segment is made again when the backward pass first asks for it.
#include <algorithm>
#include <unordered_set>

#include "compiler/passes.h"
#include "compiler/views.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::compiler {
namespace {

using namespace ir;

// A value that is this many times smaller than what it was made from, such as a batch's mean, is
// cheaper to keep than to make again.
constexpr int64_t kShrinkage = 16;

struct Activation {
  Value value;
  size_t made = 0;  // Places among the forward launches.
  size_t last_read = 0;
  bool is_saved = false;  // Whether the backward pass reads it.
  bool may_drop = false;
};

bool has_product(const Node& node) {
  if (node.op == Op::Fused) return region_of(node.attrs).product.has_value();
  return node.op == Op::Attention || (node.op >= Op::Matmul && node.op <= Op::ConvWeightGrad);
}

class Dropper {
 public:
  explicit Dropper(const Graph& graph) {
    std::unordered_set<const Node*> final;
    for (const Value& output : graph.outputs()) final.insert(maker_of(output));
    for (const NodePtr& node : graph.nodes) {
      if (!is_computed(node->op)) continue;
      const bool is_forward = node->phase == Phase::Forward;
      int64_t largest_input = 0;
      for (const Value& input : node->inputs) {
        Activation* read = find(input);
        if (read == nullptr) continue;
        largest_input = std::max(largest_input, read->value.type().bytes());
        if (is_forward) read->last_read = launches_;
        read->is_saved = read->is_saved || !is_forward;
      }
      if (is_forward) add(node, may_repeat(*node) && !final.contains(node.get()), largest_input);
    }
  }

  [[nodiscard]] std::unordered_set<Value> choose(Recompute level) {
    std::unordered_set<Value> dropped;
    const std::vector<size_t> cuts =
        level == Recompute::Cheap ? std::vector<size_t>{} : best_cuts();
    const size_t whole = level == Recompute::Half ? (cuts.size() + 1) / 2 : cuts.size();
    const size_t end = whole == 0 ? 0 : cuts[whole - 1];
    // It must not keep alive anything that would otherwise have gone.
    const auto is_at_hand = [&](const Value& input) {
      const Activation* read = find(input);
      return read == nullptr || !read->may_drop ||
             (read->is_saved && !dropped.contains(read->value));
    };
    for (const Activation& each : activations_) {
      const Node& node = *each.value.node;
      const bool drops =
          each.made < end
              ? each.last_read < *std::ranges::upper_bound(cuts, each.made)
              : each.is_saved && !has_product(node) && std::ranges::all_of(node.inputs, is_at_hand);
      if (drops && each.may_drop) dropped.insert(each.value);
    }
    return dropped;
  }

 private:
  // What reads a gathered weight is not repeated either, or the weight would be kept until then.
  [[nodiscard]] bool may_repeat(const Node& node) {
    if (node.op == Op::Collective) {
      if (node.get<CollectiveAttrs>().timing == Timing::OnDemand) gathered_.insert(&node);
      return false;
    }
    const auto is_gathered = [&](const Value& x) { return gathered_.contains(maker_of(x)); };
    if (std::ranges::none_of(node.inputs, is_gathered)) return node.op != Op::Host;
    if (std::ranges::all_of(node.inputs, is_gathered)) gathered_.insert(&node);
    return false;
  }

  void add(const NodePtr& node, bool repeatable, int64_t largest_input) {
    int64_t bytes = 0;
    for (const TensorType& type : node->types) bytes += type.bytes();
    for (const Value& output : outputs_of(node)) {
      places_[output] = activations_.size();
      activations_.push_back({.value = output,
                              .made = launches_,
                              .last_read = launches_,
                              .may_drop = repeatable && output.shape().elements() > 1 &&
                                          bytes * kShrinkage > largest_input});
    }
    ++launches_;
  }

  [[nodiscard]] Activation* find(const Value& value) {
    const auto place = places_.find(base_of(value));
    return place == places_.end() ? nullptr : &activations_[place->second];
  }

  // Each cut is the first launch of a segment. The last segment is needed at once, and is kept.
  [[nodiscard]] std::vector<size_t> best_cuts() const {
    std::vector<int64_t> saved_before(launches_ + 2);
    std::vector<int64_t> crossing(launches_ + 2);
    for (const Activation& each : activations_) {
      const int64_t bytes = each.may_drop ? each.value.type().bytes() : 0;
      if (each.is_saved) saved_before[each.made + 1] += bytes;
      crossing[each.made + 1] += bytes;
      crossing[each.last_read + 1] -= bytes;
    }
    for (size_t i = 1; i <= launches_; ++i) {
      saved_before[i] += saved_before[i - 1];
      crossing[i] += crossing[i - 1];
    }
    const auto saved = [&](size_t from, size_t to) {
      return saved_before[to] - saved_before[from];
    };

    std::vector<size_t> best;
    int64_t least = saved(0, launches_);
    for (int64_t most = least * 2 / 3; most > saved(0, launches_) / 256; most = most * 2 / 3) {
      std::vector<size_t> cuts;
      int64_t kept = 0;
      int64_t peak = 0;
      size_t start = 0;
      while (start + 1 < launches_ && saved(start, launches_) > most) {
        // The narrowest place at which the segment is at least half full.
        size_t cut = start + 1;
        for (size_t at = cut + 1; at < launches_ && saved(start, at) <= most; ++at) {
          if (2 * saved(start, cut) < most || crossing[at] <= crossing[cut]) cut = at;
        }
        peak = std::max(peak, kept + saved(start, cut));
        kept += crossing[cut];
        cuts.push_back(start = cut);
      }
      peak = std::max(peak, kept + saved(start, launches_));
      if (peak >= least) continue;
      least = peak;
      best = std::move(cuts);
    }
    return best;
  }

  std::vector<Activation> activations_;
  std::unordered_map<Value, size_t> places_;
  std::unordered_set<const Node*> gathered_;
  size_t launches_ = 0;
};

// Gives the values of the rewritten graph as the backward pass is to see them.
class Repeater {
 public:
  void drop(const Value& value) { dropped_.insert(value); }

  [[nodiscard]] Values again(const Values& values) {
    std::vector<const Node*> missing;
    const auto reach = [&](const Values& inputs) {
      for (const Value& input : inputs) {
        const Value& base = base_of(input);
        if (dropped_.contains(base) && copies_.try_emplace(base.node.get()).second) {
          missing.push_back(base.node.get());
        }
      }
    };
    reach(values);
    for (size_t visited = 0; visited < missing.size();) reach(missing[visited++]->inputs);
    std::ranges::sort(missing, {}, &Node::serial);
    const PhaseScope phase(Phase::Backward);
    for (const Node* node : missing) copies_[node] = rebuild(*node, copies_of(node->inputs));
    return copies_of(values);
  }

 private:
  [[nodiscard]] Values copies_of(Values values) const {
    for (Value& value : values) {
      const Value& base = base_of(value);
      if (!dropped_.contains(base)) continue;
      value = with_base(value, base, copies_.at(base.node.get())[base.index]);
    }
    return values;
  }

  std::unordered_set<Value> dropped_;
  std::unordered_map<const Node*, Values> copies_;
};

}  // namespace

Graph recompute(const Graph& graph, Recompute level) {
  const std::unordered_set<Value> dropped = Dropper(graph).choose(level);
  std::unordered_map<const Node*, std::vector<int>> outputs_to_drop;
  for (const Value& value : dropped) outputs_to_drop[value.node.get()].push_back(value.index);
  Repeater repeater;
  return rewrite(graph, [&](const Node& node, const Values& inputs) -> Values {
    if (!is_computed(node.op)) return {};
    if (node.phase != Phase::Forward) return rebuild(node, repeater.again(inputs));
    Values outputs = rebuild(node, inputs);
    for (const int index : outputs_to_drop[&node]) repeater.drop(outputs[index]);
    return outputs;
  });
}

}  // namespace impel::compiler
