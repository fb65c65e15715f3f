#include "models/onnx/walk.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "impel/functional.h"
#include "models/onnx/batches.h"
#include "models/onnx/calibration.h"
#include "models/onnx/fold.h"
#include "models/onnx/ops/numbers.h"
#include "tensor/trace.h"

namespace impel::onnx {
namespace {

// Its message names the node already.
class StepError : public Error {
 public:
  using Error::Error;
};

// In a rehearsal, for what an earlier failure left without a value.
class Unreached : public StepError {
 public:
  using StepError::StepError;
};

// Keeps an integer that is held in a wider type within its own.
Tensor wrapped(const Tensor& x, Type type) {
  if (!is_integer(x.dtype()) || bits_of(type) == 8 * size_of(x.dtype())) return x;
  const auto [least, most] = ops::integer_range(type);
  return cast(remainder(cast(x, DType::I64) - least, most - least + 1) + least, x.dtype());
}

bool is_free_of_variables(const Tensor& x) {
  const ir::Value value = detail::value_of(x);
  return !value->traced && !value->reads_variable;
}

// Of the type that the file declares. Only an input's open sizes may be chosen.
Edge stand_in(const ValueInfo* declared, OnnxSizes& sizes, bool is_input) {
  if (declared == nullptr) return {};
  const OnnxPort port = port_of(*declared);
  const auto is_open = [&](const OnnxDimension& axis) {
    return !axis.size && !sizes.contains(axis.symbol);
  };
  if (!port.shape || (!is_input && std::ranges::any_of(*port.shape, is_open))) return {};
  try {
    return {detail::wrap(ir::make(ir::Op::Input, {}, sample_type(port, sizes))), declared->type};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

TensorType sample_type(const OnnxPort& port, OnnxSizes& sizes) {
  if (!port.dtype || !port.shape) fail("the input '{}' is {}", port.name, to_string(port));
  constexpr std::array<int64_t, 4> kPicture{1, 3, 224, 224};
  Dims dims;
  for (const auto& [size, symbol] : *port.shape) {
    int64_t open = dims.empty() ? 1 : 16;
    if (port.shape->size() == kPicture.size()) open = kPicture.at(dims.size());
    if (!size && !symbol.empty()) open = sizes.emplace(symbol, open).first->second;
    dims.push_back(size.value_or(open));
  }
  return {*port.dtype, dims};
}

Walk::Walk(const Import& import, bool training, Batches* batches)
    : import_(import),
      training_(training),
      batches_(batches),
      fetch_([this](const Tensor& tensor) { return fetch(tensor); }),
      edges_(import.slots.size()) {}

void Walk::set(int slot, Edge edge) {
  if (slot == kNone) return;
  if (!edge.constant) pending_.push_back(slot);
  edges_[slot] = std::move(edge);
}

const Edge& Walk::edge(int slot) {
  static const Edge kAbsent;
  if (slot == kNone) return kAbsent;
  Edge& value = edges_[slot];
  if (value.tensor.defined()) return value;
  const Slot& known = import_.slots[slot];
  if (known.role == Slot::Role::Computed) fail<Unreached>("'{}' has no value", known.name);
  value.type = known.stored->type;
  value.constant = known.role == Slot::Role::Constant;
  value.tensor = value.constant ? folded(known.constant)
                                : cast(known.variable, held_as(value.type).value_or(DType::F32));
  if (known.role == Slot::Role::Statistic) value.statistic = known.variable;
  return value;
}

Edges Walk::run(const Body& body, const Edges& inputs) {
  for (size_t i = 0; i < body.inputs.size(); ++i) set(body.inputs[i], inputs.at(i));
  for (const int id : body.steps) take(id);
  Edges outputs;
  for (const int slot : body.outputs) outputs.push_back(edge(slot));
  return outputs;
}

Edges Walk::rehearse(OnnxSizes sizes, std::vector<OnnxObstacle>& found) {
  const Body& body = import_.main;
  for (const int slot : body.inputs) set(slot, stand_in(import_.slots[slot].declared, sizes, true));
  // The fault may lie with the sizes that were chosen.
  std::string guess;
  for (const auto& [symbol, size] : sizes) {
    guess += fmt::format("{} {} = {}", guess.empty() ? " (with" : ",", symbol, size);
  }
  if (!guess.empty()) guess += ")";
  for (const int id : body.steps) {
    try {
      depth_ = 0;
      take(id);
      continue;
    } catch (const Unreached&) {  // NOLINT(bugprone-empty-catch): its cause has been noted.
    } catch (const NeedsHost&) {  // NOLINT(bugprone-empty-catch): so has this, by `survey`.
    } catch (const Error& error) {
      found.push_back({true, error.what() + guess});
    }
    for (const int slot : import_.steps[id].outputs) {
      if (slot != kNone) set(slot, stand_in(import_.slots[slot].declared, sizes, false));
    }
  }
  Edges outputs;
  for (const int slot : body.outputs) outputs.push_back(edges_[slot]);
  return outputs;
}

void Walk::take(int id) {
  const Step& step = import_.steps[id];
  if (!step.needed) return;
  position_ = id;
  if (depth_++ == 0) turns_ = 0;
  try {
    bool constant = true;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      constant = constant && (!step.reads_value(i) || edge(step.inputs[i]).constant);
    }
    const bool into_program = !constant && detail::Trace::active() != nullptr;
    Edges inputs;
    for (const int slot : step.inputs) {
      if (into_program && edge(slot).constant) edges_[slot].tensor = settled(edge(slot).tensor);
      inputs.push_back(edge(slot));
    }
    Edges outputs;
    if (step.op != nullptr && step.opset >= step.op->since) {
      outputs = lower(step, std::move(inputs));
      for (Edge& output : outputs) {
        output.constant = constant && !step.is_kind(Op::Kind::Random) && output.tensor.defined() &&
                          is_free_of_variables(output.tensor);
        if (output.constant) output.tensor = folded(output.tensor);
      }
    } else if (step.is("Identity")) {
      outputs = inputs;
    } else if (step.is("If")) {
      outputs = branch(step, inputs);
    } else if (step.is("Loop")) {
      outputs = loop(id, inputs);
    } else if (step.is("Scan") && !step.is_old_scan()) {
      outputs = scan(step, inputs);
    } else {
      fail<Unreached>("{} is not supported", step.label());
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) set(step.outputs[i], outputs.at(i));
  } catch (const StepError&) {
    throw;
  } catch (const RunError&) {
    throw;
  } catch (const NeedsHost& error) {
    if (depth_ > 1) throw;
    fail<NeedsHost>("{}: {}", step.label(), error.what());
  } catch (const Error& error) {
    fail<StepError>("{}: {}", step.label(), error.what());
  } catch (const std::logic_error&) {
    fail<StepError>("{}: its inputs and attributes do not fit each other", step.label());
  }
  --depth_;
}

Edges Walk::lower(const Step& step, Edges inputs) {
  const Call call(*step.node, step.opset, inputs, trains(step, inputs), fetch_);
  Tensors results = batches_ != nullptr ? across_batches(step, call, inputs) : step.op->lower(call);
  results.resize(step.outputs.size());
  Edges outputs(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (step.outputs[i] == kNone) continue;
    if (!results[i].defined()) call.refuse(fmt::format("output {}", i));
    const Type type = call.type_of_output(i, results[i].dtype());
    const Tensor held = cast(results[i], held_as(type).value_or(DType::F32));
    outputs[i] = {wrapped(held, type), type};
    if (held.dtype() != results[i].dtype() && detail::GradientScope::active()) {
      outputs[i].as_float = results[i];
    }
  }
  if (outputs.size() == 1 && is_float(outputs[0].tensor.dtype())) {
    Tensor& result = outputs[0].tensor;
    Tensor whole = recognise(*this, step);
    if (!whole.defined()) whole = integer_product(*this, step);
    if (whole.defined() && whole.type() == result.type()) result = whole;
    result = adapted(step, result);
    calibrate(step);
  }
  return outputs;
}

// Statistics are those of all the samples, and each has its own random numbers.
Tensors Walk::across_batches(const Step& step, const Call& call, Edges& inputs) {
  const bool draws = step.is_kind(Op::Kind::Random) || step.is("Dropout");
  if (draws && inputs.empty()) {
    Tensors parts(batches_->count());
    for (Tensor& part : parts) part = step.op->lower(call).at(0);
    return {squeeze(batches_->one_of(stack(parts)), 0)};
  }
  const bool pools = step.is("BatchNormalization") && call.training();
  if (!(draws || pools) || call[0].rank() == 0) return step.op->lower(call);
  const Tensor one = inputs[0].tensor;
  inputs[0] = {batches_->all_of(one), inputs[0].type};
  Tensors results = step.op->lower(call);
  for (size_t i = 0; i < (draws ? results.size() : 1); ++i) {
    const bool unchanged = detail::value_of(results[i]) == detail::value_of(call[0]);
    results[i] = unchanged ? one : batches_->one_of(results[i]);
  }
  return results;
}

bool Walk::trains(const Step& step, const Edges& inputs) const {
  if (!training_ || !step.is("BatchNormalization")) return training_;
  if (import_.frozen_statistics.get() || inputs.size() < 5 || step.input(1) == kNone) return false;
  const Variable& scale = import_.slots[step.input(1)].variable;
  return (!scale.defined() || scale.trainable()) && inputs[3].statistic.defined() &&
         inputs[4].statistic.defined();
}

Tensor Walk::adapted(const Step& step, const Tensor& product) {
  const std::optional<Weight> weight = weight_of(import_, step);
  const auto found = import_.adapters.find(weight ? weight->slot : kNone);
  if (found == import_.adapters.end()) return product;
  const nn::LowRankUpdate& adapter = found->second.update;
  Tensor x = edge(step.inputs[0]).tensor;
  if (step.int_or("transA", 0) != 0) x = transpose(x);
  if (training_ && adapter.dropout > 0) {
    x = batches_ != nullptr ? batches_->one_of(dropout(batches_->all_of(x), adapter.dropout))
                            : dropout(x, adapter.dropout);
  }
  const Attribute* alpha = step.node->find("alpha");
  const double scale = adapter.scale * (alpha != nullptr ? alpha->floats.at(0) : 1);
  return product + cast(linear(linear(x, adapter.a), adapter.b) * scale, product.dtype());
}

// A walk outside a program, or on constants, only tries the model out.
void Walk::calibrate(const Step& step) {
  Calibration* const calibration = Calibration::active();
  if (calibration == nullptr || !weights_to_quantize(import_, step)) return;
  const Tensor& x = edge(step.inputs[0]).tensor;
  if (detail::Trace::active() == nullptr || edge(step.inputs[0]).constant) return;
  calibration->observe(step.node->inputs[0], batches_ != nullptr ? batches_->all_of(x) : x);
}

Tensor Walk::fetch(const Tensor& tensor) {
  if (detail::storage_if_known(tensor)) return tensor;
  if (detail::value_of(tensor)->traced) {
    fail<NeedsHost>(
        "the data decides a shape or the flow of control, so the model cannot be compiled whole or "
        "trained");
  }
  Tensors wanted{tensor};
  std::ranges::sort(pending_);
  pending_.erase(std::ranges::unique(pending_).begin(), pending_.end());
  for (const int slot : std::exchange(pending_, {})) {
    if (import_.slots[slot].last_use >= position_) wanted.push_back(edges_[slot].tensor);
  }
  std::erase_if(wanted, [](const Tensor& each) { return !each.defined(); });
  eval(wanted);
  return tensor;
}

}  // namespace impel::onnx
