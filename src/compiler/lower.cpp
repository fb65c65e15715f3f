#include "compiler/lower.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "compiler/aliasing.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

class Lowering {
 public:
  Lowering(const Graph& graph, WorkspaceSize workspace_size, size_t first_steady)
      : graph_(graph),
        workspace_size_(workspace_size),
        steady_(graph.inputs.begin() + static_cast<int64_t>(first_steady), graph.inputs.end()) {
    plan_.inputs = types_of(graph.inputs);
    plan_.results = types_of(graph.results);
    int next = 0;
    for (const Value& input : graph.inputs) buffers_[input] = next++;
    for (const Value& result : graph.results) buffers_[base_of(result)] = next++;
    for (const NodePtr& node : graph.nodes) {
      if (!is_computed(node->op)) continue;
      for (const Value& input : node->inputs) last_reader_[base_of(input)] = node.get();
    }
    for (const Update& update : graph.updates) {
      if (update.in_place) buffers_[base_of(update.value)] = update.input;
      last_reader_.erase(base_of(update.value));
      steady_.erase(graph.inputs[update.input]);
    }
  }

  Plan run() && {
    for (const NodePtr& node : graph_.nodes) {
      if (is_computed(node->op)) add(describe(node));
    }
    for (const Update& update : graph_.updates) {
      if (!update.in_place) add(commit(update));
    }
    while (!under_way_.empty()) wait();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Operand operand(const Value& value) const {
    const Value& base = base_of(value);
    Operand result{.dtype = value.dtype(), .layout = layout_of(value)};
    if (base->op == Op::Constant) {
      result.source = Operand::Source::Constant;
      result.constant = base->get<ConstantAttrs>().value;
    } else if (base->op == Op::Iota) {
      result.source = Operand::Source::Positions;
    } else {
      result.buffer = buffers_.at(base);
      result.steady = steady_.contains(base);
    }
    return result;
  }

  int new_temporary(int64_t bytes) {
    const int now = static_cast<int>(plan_.launches.size());
    plan_.temporaries.push_back({bytes, now, now});
    return plan_.first_temporary() + static_cast<int>(plan_.temporaries.size()) - 1;
  }

  [[nodiscard]] bool is_being_sent(const Value& base) const {
    return std::ranges::any_of(under_way_, [&](const Launch& collective) {
      return touches(collective.inputs, {operand(base)});
    });
  }

  int buffer_for(const Value& output) {
    for (const Value& input : output->inputs) {
      const Value& base = base_of(input);
      const auto reader = last_reader_.find(base);
      if (reader == last_reader_.end() || reader->second != output.node.get()) continue;
      if (is_being_sent(base)) continue;
      if (is_computed(base->op) && buffers_.at(base) >= plan_.first_temporary() &&
          may_overwrite(output, base)) {
        last_reader_.erase(reader);
        return buffers_.at(base);
      }
    }
    return new_temporary(output.type().bytes());
  }

  Launch describe(const NodePtr& node) {
    make_way_to_read(node->inputs);
    Launch launch{
        .op = node->op, .attrs = node->attrs, .phase = node->phase, .cost = cost_of(*node)};
    for (const Value& input : node->inputs) launch.inputs.push_back(operand(input));
    for (const Value& output : outputs_of(node)) {
      if (!buffers_.contains(output)) buffers_.emplace(output, buffer_for(output));
      launch.outputs.push_back(operand(output));
    }
    return launch;
  }

  // Copies a new value into its variable: a concatenation of one part.
  [[nodiscard]] Launch commit(const Update& update) const {
    const Operand variable = {.dtype = update.value.dtype(),
                              .layout = Layout::dense({update.value.shape().elements()}),
                              .buffer = update.input};
    Operand value = variable;
    value.buffer = buffers_.at(base_of(update.value));
    return {.op = Op::Concat,
            .attrs = AxisAttrs{0},
            .inputs = {value},
            .outputs = {variable},
            .phase = Phase::Update,
            .cost = {.bytes = 2 * update.value.type().bytes()}};
  }

  static bool touches(const std::vector<Operand>& some, const std::vector<Operand>& others) {
    return std::ranges::find_first_of(some, others, {}, &Operand::buffer, &Operand::buffer) !=
           some.end();
  }

  void wait() {
    Launch launch = std::move(under_way_.front());
    under_way_.pop_front();
    launch.inputs.insert(launch.inputs.end(), launch.outputs.begin(), launch.outputs.end());
    append({.op = Op::Wait,
            .attrs = std::move(launch.attrs),
            .inputs = std::move(launch.inputs),
            .phase = plan_.launches.back().phase});
  }

  // Before a launch's own buffers begin to live, so that they can take the place of what was sent.
  void make_way_to_read(const Values& values) {
    if (under_way_.empty()) return;
    std::vector<Operand> reads;
    for (const Value& value : values) reads.push_back(operand(value));
    make_way({.inputs = std::move(reads)});
  }

  void make_way(const Launch& launch) {
    const auto is_in_the_way = [&](const Launch& other) {
      return touches(other.outputs, launch.inputs) || touches(other.outputs, launch.outputs) ||
             touches(other.inputs, launch.outputs);
    };
    while (std::ranges::any_of(under_way_, is_in_the_way)) wait();
  }

  void add(Launch launch) {
    const auto is_empty = [](const Operand& x) { return x.shape().elements() == 0; };
    if (std::ranges::all_of(launch.outputs, is_empty)) return;
    make_way(launch);
    if (launch.op == Op::Collective) under_way_.push_back(launch);
    if (const int64_t bytes = workspace_size_(launch); bytes > 0) {
      launch.workspace = new_temporary(bytes);
    }
    append(std::move(launch));
  }

  void append(Launch launch) {
    for (const std::vector<Operand>* operands : {&launch.inputs, &launch.outputs}) {
      for (const Operand& each : *operands) {
        const int temporary = each.buffer - plan_.first_temporary();
        if (temporary < 0) continue;
        plan_.temporaries[temporary].last = static_cast<int>(plan_.launches.size());
      }
    }
    plan_.launches.push_back(std::move(launch));
  }

  const Graph& graph_;
  WorkspaceSize workspace_size_;
  std::unordered_set<Value> steady_;
  Plan plan_;
  std::unordered_map<Value, int> buffers_;
  std::unordered_map<Value, const Node*> last_reader_;
  std::deque<Launch> under_way_;  // The collectives that have not been waited for.
};

}  // namespace

Plan lower(const Graph& graph, WorkspaceSize workspace_size, size_t first_steady) {
  return Lowering(graph, workspace_size, first_steady).run();
}

}  // namespace impel::compiler
