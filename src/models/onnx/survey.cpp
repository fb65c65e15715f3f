// What can be told of a graph without any shapes: what depends on what, and what Impel lacks.
#include <algorithm>

#include "base/fail.h"
#include "models/onnx/import.h"

namespace impel::onnx {
namespace {

// Arrows between slots, and from a step's inputs to its outputs through a point of its own.
class Flows {
 public:
  explicit Flows(const Import& import)
      : slots_(static_cast<int>(import.slots.size())),
        next_(import.slots.size() + import.steps.size()),
        previous_(next_.size()) {}

  [[nodiscard]] int point_of(int step) const { return slots_ + step; }

  void add(int from, int to) {
    if (from == kNone || to == kNone) return;
    next_[from].push_back(to);
    previous_[to].push_back(from);
  }

  [[nodiscard]] std::vector<bool> after(std::vector<int> seeds) const {
    return spread(next_, std::move(seeds), {});
  }
  /// Leaves out what is `barred`, and what lies only behind it.
  [[nodiscard]] std::vector<bool> before(std::vector<int> seeds,
                                         const std::vector<bool>& barred = {}) const {
    return spread(previous_, std::move(seeds), barred);
  }

 private:
  using Arrows = std::vector<std::vector<int>>;

  static std::vector<bool> spread(const Arrows& arrows, std::vector<int> waiting,
                                  const std::vector<bool>& barred) {
    std::vector<bool> reached(arrows.size());
    while (!waiting.empty()) {
      const int point = waiting.back();
      waiting.pop_back();
      if (point == kNone || reached[point] || (!barred.empty() && barred[point])) continue;
      reached[point] = true;
      waiting.insert(waiting.end(), arrows[point].begin(), arrows[point].end());
    }
    return reached;
  }

  int slots_;
  Arrows next_;
  Arrows previous_;
};

void add_control_flows(const Step& step, Flows& flows) {
  for (const Body& body : step.bodies) {
    // A loop's body gives its condition first, and takes the turn before that.
    const size_t lead = step.is("Loop") ? 1 : 0;
    const size_t scanned = step.is("Scan") ? step.int_or("num_scan_inputs", 0) : 0;
    for (size_t i = lead; i < body.inputs.size(); ++i) {
      flows.add(step.input(i), body.inputs[i]);
      if (i + scanned >= body.inputs.size()) continue;
      flows.add(body.outputs[i - lead], body.inputs[i]);
      if (i >= 2 * lead && i - 2 * lead < step.outputs.size()) {
        flows.add(step.input(i), step.outputs[i - 2 * lead]);
      }
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      flows.add(body.outputs[i + lead], step.outputs[i]);
    }
  }
}

bool passes_gradient(const Step& step, size_t input) {
  if (step.op != nullptr && (step.op->structural.has(input) || step.op->fixed.has(input) ||
                             step.op->statistics.has(input))) {
    return false;
  }
  if (step.is("Cast")) {
    return is_float(held_as(type_numbered(step.int_or("to", 0))).value_or(DType::Bool));
  }
  return !step.is_any({"ArgMax", "ArgMin", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual",
                       "IsInf", "IsNaN", "Less", "LessOrEqual", "NonMaxSuppression", "NonZero",
                       "Round", "Sign"});
}

Flows flows_of(const Import& import, bool of_gradients) {
  Flows flows(import);
  for (int id = 0; id < std::ssize(import.steps); ++id) {
    const Step& step = import.steps[id];
    if (!step.needed) continue;
    if (!step.bodies.empty() && !step.is_old_scan()) {
      add_control_flows(step, flows);
      continue;
    }
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (!step.reads_value(i) || (of_gradients && !passes_gradient(step, i))) continue;
      flows.add(step.inputs[i], flows.point_of(id));
    }
    for (const int output : step.outputs) flows.add(flows.point_of(id), output);
  }
  return flows;
}

// The slots whose values the host must know to go on.
std::vector<int> read_on_host(const Step& step) {
  if (step.is("If")) return {step.input(0)};
  if (step.is("Loop")) return {step.input(0), step.input(1), step.bodies[0].outputs[0]};
  std::vector<int> slots;
  for (size_t i = 0; step.op != nullptr && i < step.inputs.size(); ++i) {
    if (step.is_kind(Op::Kind::Host) || step.op->structural.has(i)) slots.push_back(step.inputs[i]);
  }
  return slots;
}

// Returns which slots are needed.
std::vector<bool> mark_needed(Import& import) {
  std::vector<bool> needed(import.slots.size());
  const auto need = [&](const std::vector<int>& slots) {
    for (const int slot : slots) {
      if (slot != kNone) needed[slot] = true;
    }
  };
  need(import.main.outputs);
  for (int id = static_cast<int>(import.steps.size()) - 1; id >= 0; --id) {
    Step& step = import.steps[id];
    step.needed =
        std::ranges::any_of(step.outputs, [&](int slot) { return slot != kNone && needed[slot]; });
    if (!step.needed) continue;
    need(step.inputs);
    for (const Body& body : step.bodies) need(body.outputs);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.reads_value(i)) import.slots[step.inputs[i]].readers.push_back(id);
    }
  }
  return needed;
}

// Why the step cannot run, to follow "is not supported", or nothing if it can.
std::optional<std::string> lack_in(const Step& step) {
  const std::string& op = step.node->op;
  const std::string& domain = step.node->domain;
  if (domain == "ai.onnx.ml") return ": the domain ai.onnx.ml is out of scope";
  if (domain.starts_with("ai.onnx.") && domain.ends_with("training")) {
    return fmt::format(": the domain {} is out of scope", domain);
  }
  if (!is_standard(domain)) return fmt::format(": it is of the domain '{}'", domain);
  if (step.opset <= 0) return ": the file imports no version of the standard ops";
  if (step.is_old_scan() || (step.op != nullptr && step.opset < step.op->since)) {
    return fmt::format(" in opset {}. Convert the file to opset 11 or later.", step.opset);
  }
  if (step.op != nullptr || step.is_any({"Identity", "If", "Loop", "Scan"})) return std::nullopt;
  if (op.find("Sequence") != op.npos) return ": sequences are out of scope";
  if (op.starts_with("Optional")) return ": optionals are out of scope";
  if (op.starts_with("String") || step.is("RegexFullMatch")) {
    return ": strings are out of scope";
  }
  return op == "Constant" ? " with a sparse value, or with none" : "";
}

// One line for each op, however many nodes have it.
class Tally {
 public:
  void add(const Step& step, const std::string& complaint) {
    ++counts_.try_emplace({step.node->op, complaint}, &step, 0).first->second.second;
  }

  void report(bool stops_running, std::vector<OnnxObstacle>& obstacles) const {
    for (const auto& [key, found] : counts_) {
      const auto [first, count] = found;
      const std::string others = count > 1 ? fmt::format(", like {} more,", count - 1) : "";
      obstacles.push_back({stops_running, first->label() + others + key.second});
    }
  }

 private:
  std::map<std::pair<std::string, std::string>, std::pair<const Step*, int>> counts_;
};

void check_types(Import& import, const std::vector<bool>& needed) {
  bool narrows = false;
  const auto check = [&](std::string_view role, const std::string& name, Type type,
                         const std::string& container) {
    narrows = narrows || type == Type::Double;
    if (container.empty() && (held_as(type) || type == Type::Undefined)) return;
    import.obstacles.push_back(
        {true, fmt::format("the {} '{}' is of the type {}, which is not supported", role, name,
                           container.empty() ? name_of(type) : container)});
  };
  for (const int slot : import.main.inputs) {
    const ValueInfo* input = import.slots[slot].declared;
    if (input == nullptr)
      fail("{}: is not a valid ONNX model: an input has no name", import.source);
    import.info.inputs.push_back(port_of(*input));
    check("input", input->name, input->type, input->container);
  }
  for (const ValueInfo& output : import.model.graph.outputs) {
    import.info.outputs.push_back(port_of(output));
    check("output", output.name, output.type, output.container);
  }
  for (size_t i = 0; i < import.slots.size(); ++i) {
    const Slot& slot = import.slots[i];
    if (needed[i] && slot.stored != nullptr) check("tensor", slot.name, slot.stored->type, "");
  }
  narrows = narrows || std::ranges::any_of(import.steps, [](const Step& step) {
              return step.is("Cast") && type_numbered(step.int_or("to", 0)) == Type::Double;
            });
  const auto& notify = import.options.on_notice;
  if (notify && narrows) notify(import.source + ": its f64 values are computed in f32");
  if (notify && import.info.opset > kNewestOpset) {
    notify(fmt::format("{}: its opset, {}, is newer than this Impel, and is read as {}",
                       import.source, import.info.opset, kNewestOpset));
  }
}

void describe_file(const Model& model, OnnxInfo& info) {
  info.ir_version = model.ir_version;
  info.producer = model.producer;
  if (!model.producer_version.empty()) info.producer += " " + model.producer_version;
  info.metadata.insert(model.metadata.begin(), model.metadata.end());
}

}  // namespace

OnnxPort port_of(const ValueInfo& value) {
  OnnxPort port{value.name, value.container.empty() ? name_of(value.type) : value.container,
                held_as(value.type)};
  if (!value.shape) return port;
  port.shape.emplace();
  for (const Dimension& axis : *value.shape) {
    // Some exporters write -1 for a size that is left open.
    port.shape->push_back({axis.size >= 0 ? axis.size : std::nullopt, axis.symbol});
  }
  return port;
}

void survey(Import& import) {
  describe_file(import.model, import.info);
  const std::vector<bool> needed = mark_needed(import);
  check_types(import, needed);

  const Flows values = flows_of(import, false);
  std::vector<int> sources = import.main.inputs;
  for (int id = 0; id < std::ssize(import.steps); ++id) {
    if (import.steps[id].is_kind(Op::Kind::Random)) sources.push_back(values.point_of(id));
  }
  Reach reach{.varies = values.after(sources)};
  for (size_t i = 0; i < import.slots.size(); ++i) import.slots[i].varies = reach.varies[i];

  Tally lacking;
  Tally on_host;
  std::vector<int> structural;
  for (const Step& step : import.steps) {
    ++import.info.ops[step.node->op];
    if (!step.needed) continue;
    if (const auto why = lack_in(step)) lacking.add(step, " is not supported" + *why);
    const std::vector<int> read = read_on_host(step);
    structural.insert(structural.end(), read.begin(), read.end());
    if (std::ranges::any_of(read, [&](int slot) { return slot != kNone && reach.varies[slot]; })) {
      import.info.needs_host = true;
      on_host.add(step, fmt::format(" is inference-only: the data decides its {}",
                                    step.bodies.empty() ? "shape" : "course"));
    }
  }
  lacking.report(true, import.obstacles);
  on_host.report(false, import.obstacles);

  reach.structural = values.before(structural, reach.varies);
  reach.learnable = flows_of(import, true).before(import.main.outputs);
  choose_parameters(import, reach);
}

}  // namespace impel::onnx
