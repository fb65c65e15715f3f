// `If`, `Loop` and `Scan`. A constant condition costs nothing to read, so such flow is unrolled.
#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "base/number.h"
#include "impel/ops.h"
#include "models/onnx/fold.h"
#include "models/onnx/ops/common.h"
#include "models/onnx/walk.h"

namespace impel::onnx {
namespace {

// The entry of a list that may be absent, and is then all zeros.
int64_t entry_of(const Step& step, std::string_view attribute, size_t index) {
  const Attribute* list = step.node->find(attribute);
  if (list != nullptr && index >= list->ints.size()) fail("'{}' is too short", attribute);
  return list == nullptr ? 0 : list->ints[index];
}

// False if a loop's body only hands on the condition that it was given, or a stored one.
bool decides_condition(const Import& import, const Body& body) {
  int slot = body.outputs[0];
  while (const Step* step = import.producer(slot)) {
    if (!step->is_any({"Cast", "Identity"})) return true;
    slot = step->input(0);
  }
  return slot != body.inputs[1] && (slot == kNone || import.slots[slot].stored == nullptr);
}

}  // namespace

int64_t Walk::whole_number(const Edge& edge, std::string_view role) {
  const Tensor& x = edge.tensor;
  if (x.elements() != 1 || is_float(x.dtype())) fail("its {} is {}", role, x.type());
  const Tensor known = edge.constant ? on_host(x) : fetch(x);
  return read_element(x.dtype(), known.bytes().data(), 0).whole();
}

Edges Walk::branch(const Step& step, const Edges& inputs) {
  return run(step.bodies[whole_number(inputs[0], "condition") != 0 ? 0 : 1], {});
}

void Walk::check_turns(int64_t more) const {
  const int64_t most = import_.options.most_loop_turns;
  if (more > most - turns_) fail("it does not end within the limit of {} turns", most);
}

Edge Walk::stacked(const Edges& turns, int slot, int64_t axis) {
  if (!turns.empty()) {
    Tensors parts;
    for (const Edge& turn : turns) parts.push_back(turn.tensor);
    const Tensor all = stack(parts, ops::axis_in(axis, parts[0].rank() + 1));
    const bool constant = std::ranges::all_of(turns, &Edge::constant);
    return {constant ? folded(all) : all, turns[0].type, constant};
  }
  // With no turns, only the file can say what one would have given.
  const ValueInfo* declared = import_.slots[slot].declared;
  const OnnxPort port = declared != nullptr ? port_of(*declared) : OnnxPort();
  Dims dims;
  for (const OnnxDimension& each : port.shape.value_or(std::vector<OnnxDimension>())) {
    dims.push_back(each.size.value_or(0));
  }
  dims.insert(dims.begin() + ops::axis_in(axis, static_cast<int>(dims.size()) + 1), 0);
  return {zeros(dims, port.dtype.value_or(DType::F32)), port.dtype ? declared->type : Type::Float};
}

Edges Walk::loop(int id, const Edges& inputs) {
  const Step& step = import_.steps[id];
  const Body& body = step.bodies[0];
  const int64_t count = inputs[0].tensor.defined() ? whole_number(inputs[0], "count") : INT64_MAX;
  const bool can_break = decides_condition(import_, body);
  const size_t carried = inputs.size() - 2;
  std::vector<Edges> gathered(body.outputs.size() - 1 - carried);

  Edges state = inputs;
  // Even so the body may break off, as it does in ONNX Runtime and as exporters expect.
  if (!inputs[1].tensor.defined()) state[1] = {ones({}, DType::Bool), Type::Bool, true};
  for (int64_t turn = 0; turn < count; ++turn) {
    position_ = id;
    if (whole_number(state[1], "condition") == 0) break;
    check_turns(can_break || turn == 0 ? 1 : count - turn);
    ++turns_;
    // Stored, so that every turn can use the same program.
    state[0] = {scalar(turn), Type::Int64, true};
    const Edges made = run(body, state);
    std::copy_n(made.begin(), 1 + carried, state.begin() + 1);
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(made[1 + carried + i]);
  }
  Edges outputs(state.begin() + 2, state.end());
  for (size_t i = 0; i < gathered.size(); ++i) {
    outputs.push_back(stacked(gathered[i], body.outputs[1 + carried + i], 0));
  }
  return outputs;
}

Edges Walk::scan(const Step& step, const Edges& inputs) {
  const Body& body = step.bodies[0];
  const size_t carried = inputs.size() - step.int_or("num_scan_inputs", 0);
  Axes axes;
  int64_t length = 0;
  for (size_t i = carried; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i].tensor;
    axes.push_back(ops::axis_in(entry_of(step, "scan_input_axes", i - carried), x.rank()));
    if (i > carried && x.dim(axes.back()) != length) fail("its inputs differ in length");
    length = x.dim(axes.back());
  }
  check_turns(length);
  turns_ += length;

  std::vector<Edges> gathered(body.outputs.size() - carried);
  Edges state = inputs;
  for (int64_t turn = 0; turn < length; ++turn) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t at = entry_of(step, "scan_input_directions", i) != 0 ? length - 1 - turn : turn;
      const Tensor& x = inputs[carried + i].tensor;
      state[carried + i].tensor = squeeze(slice(x, axes[i], at, at + 1), axes[i]);
    }
    const Edges made = run(body, state);
    std::copy_n(made.begin(), carried, state.begin());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(made[carried + i]);
  }
  state.resize(carried);
  for (size_t i = 0; i < gathered.size(); ++i) {
    if (entry_of(step, "scan_output_directions", i) != 0) std::ranges::reverse(gathered[i]);
    state.push_back(
        stacked(gathered[i], body.outputs[carried + i], entry_of(step, "scan_output_axes", i)));
  }
  return state;
}

}  // namespace impel::onnx
