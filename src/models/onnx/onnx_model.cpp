// Opening and calling a model. edit.cpp changes one, and save.cpp writes it back.
#include <strings.h>

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/format.h"
#include "formats/checkpoint_names.h"
#include "impel/gradient.h"
#include "impel/ops.h"
#include "models/onnx/batches.h"
#include "models/onnx/calibration.h"
#include "models/onnx/walk.h"
#include "tensor/trace.h"

namespace impel {
namespace {

using onnx::Import;
using InputNames = std::vector<std::string>;

std::shared_ptr<Import> imported(onnx::Model model, std::string source,
                                 const OnnxOptions& options) {
  auto import = std::make_shared<Import>();
  import->source = std::move(source);
  import->options = options;
  import->model = std::move(model);
  onnx::resolve(*import);
  onnx::survey(*import);
  return import;
}

InputNames names_of(const std::vector<OnnxPort>& ports) {
  InputNames names;
  for (const OnnxPort& port : ports) names.push_back(port.name);
  return names;
}

// Those that must be given come first, in their order.
InputNames names_in(const Import& import, const nn::NamedTensors& inputs) {
  InputNames names = names_of(import.info.inputs);
  const std::string expected = names.empty() ? "none" : first_few(names, 8);
  for (const auto& [name, tensor] : inputs) {
    if (import.defaults.contains(name)) names.push_back(name);
    if (std::ranges::count(names, name) > 0) continue;
    fail("{}: has no input '{}'. Its inputs are {}.", import.source, name, expected);
  }
  for (const std::string& name : names) {
    if (!inputs.contains(name)) fail("{}: needs the input '{}'", import.source, name);
  }
  return names;
}

Tensors in_the_order_of(const InputNames& names, const nn::NamedTensors& inputs) {
  Tensors tensors;
  for (const std::string& name : names) tensors.push_back(inputs.at(name));
  return tensors;
}

nn::NamedTensors named_outputs(const Import& import, const Tensors& outputs) {
  nn::NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) named[import.info.outputs[i].name] = outputs[i];
  return named;
}

// Exporters give one symbol to sizes that need not be equal, so only fixed sizes are checked.
onnx::Edge admitted(const onnx::ValueInfo& declared, const Tensor& x) {
  const OnnxPort port = onnx::port_of(declared);
  if (!x.defined()) fail("the input '{}' is an undefined tensor", port.name);
  const DType dtype = port.dtype.value_or(x.dtype());
  bool fits = (is_float(dtype) || !is_float(x.dtype())) &&
              (!port.shape || std::ssize(*port.shape) == x.rank());
  for (int axis = 0; fits && port.shape && axis < x.rank(); ++axis) {
    fits = (*port.shape)[axis].size.value_or(x.dim(axis)) == x.dim(axis);
  }
  if (!fits) fail("the input '{}' must be {}, not {}", port.name, to_string(port), x.type());
  return {cast(x, dtype), port.dtype ? declared.type : onnx::type_of(dtype)};
}

void check_runnable(const Import& import) {
  std::vector<std::string> causes;
  for (const OnnxObstacle& obstacle : import.obstacles) {
    if (obstacle.stops_running) causes.push_back(obstacle.message);
  }
  constexpr size_t kShown = 4;
  std::string message;
  for (size_t i = 0; i < std::min(causes.size(), kShown); ++i) {
    message += (i == 0 ? "" : "; ") + causes[i];
  }
  if (causes.size() > kShown) message += fmt::format("; and {} more", causes.size() - kShown);
  if (!causes.empty()) fail("{}", message);
}

Tensors lowered(const Import& import, const InputNames& names, const Tensors& inputs, bool training,
                onnx::Batches* batches = nullptr) {
  onnx::Walk walk(import, training, batches);
  onnx::Edges edges;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool required = i < import.main.inputs.size();
    const int slot = required ? import.main.inputs[i] : import.defaults.at(names[i]);
    edges.push_back(admitted(*import.slots[slot].declared, inputs[i]));
    if (!required) walk.set(slot, edges.back());
  }
  Tensors outputs;
  for (const onnx::Edge& output : walk.run(import.main, edges)) outputs.push_back(output.tensor);
  return outputs;
}

Tensors lowered_for_any_batch(const Import& import, const InputNames& names, const Tensors& inputs,
                              bool training) {
  const auto fixed_size = [&](size_t i) -> int64_t {
    if (i >= import.info.inputs.size() || !inputs[i].defined() || inputs[i].rank() == 0) return 0;
    const auto& shape = import.info.inputs[i].shape;
    return shape && std::ssize(*shape) == inputs[i].rank() ? shape->front().size.value_or(0) : 0;
  };
  const int64_t fixed = fixed_size(0);
  if (fixed == 0 || inputs[0].rank() < 2 || inputs[0].dim(0) == fixed || inputs[0].dim(0) == 0 ||
      import.info.needs_host) {
    return lowered(import, names, inputs, training);
  }
  onnx::Batches batches(inputs[0].dim(0), fixed);
  Tensors stand_ins = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (fixed_size(i) != fixed || inputs[i].dim(0) != inputs[0].dim(0)) continue;
    stand_ins[i] = batches.from_input(inputs[i]);
  }
  Tensors outputs = lowered(import, names, stand_ins, training, &batches);
  for (Tensor& output : outputs) output = batches.to_output(output);
  return outputs;
}

// Puts the file's name before what `work` throws.
template <class Work>
Tensors naming_the_file(const Import& import, const Work& work) {
  try {
    check_runnable(import);
    return work();
  } catch (const RunError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", import.source, error.what());
  }
}

Compiled<Tensors> runner_for(Import& import, const InputNames& names, bool training,
                             const CompileOptions& options) {
  const auto settings = [](const CompileOptions& of) {
    return std::tie(of.device, of.precision, of.deterministic, of.defer_checks, of.optimize,
                    of.pack_weights);
  };
  const bool is_kept = !options.on_pass && onnx::Calibration::active() == nullptr;
  const std::lock_guard lock(import.mutex);
  for (const Import::Runner& runner : import.runners) {
    if (runner.names == names && runner.training == training && is_kept &&
        settings(runner.options) == settings(options)) {
      return runner.function;
    }
  }
  auto function =
      compile([&import, names, training](
                  const Tensors& inputs) { return lowered(import, names, inputs, training); },
              options);
  if (is_kept) import.runners.push_back({names, training, options, function});
  return function;
}

}  // namespace

std::string to_string(const OnnxPort& port) {
  if (!port.shape) return port.type + (port.dtype ? "[...]" : "");
  std::string sizes;
  for (const auto& [size, symbol] : *port.shape) {
    sizes += sizes.empty() ? "" : ", ";
    sizes += size ? std::to_string(*size) : (symbol.empty() ? "?" : symbol);
  }
  return fmt::format("{}[{}]", port.type, sizes);
}

bool is_onnx_model(const Path& model) {
  if (!is_folder(model)) return strcasecmp(model.extension().c_str(), ".onnx") == 0;
  return is_file(model / kOnnxWeightsName) && !path_exists(model / kWeightsName);
}

OnnxModel::OnnxModel(std::shared_ptr<Import> import) : import_(std::move(import)) {
  set_training(false);
}

OnnxModel::OnnxModel(OnnxModel&&) noexcept = default;
OnnxModel& OnnxModel::operator=(OnnxModel&&) noexcept = default;
OnnxModel::~OnnxModel() = default;

OnnxModel OnnxModel::load(const Path& file, const OnnxOptions& options) {
  const Path path = is_folder(file) ? file / kOnnxWeightsName : file;
  return OnnxModel(imported(onnx::read_model(path), path.string(), options));
}

OnnxModel OnnxModel::from_bytes(std::span<const std::byte> bytes, const OnnxOptions& options) {
  const std::string source = "the model in memory";
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return OnnxModel(imported(onnx::read_model({copy, *copy}, source), source, options));
}

void OnnxModel::visit(nn::Visitor& visitor) {
  for (onnx::Slot& slot : import_->slots) {
    if (slot.role == onnx::Slot::Role::Statistic) visitor.buffer(slot.name, slot.variable);
    if (slot.role != onnx::Slot::Role::Parameter) continue;
    visitor.parameter(slot.name, slot.variable);
    if (!slot.alias.empty()) visitor.parameter(slot.alias, slot.variable);
  }
  for (auto& [slot, adapter] : import_->adapters) {
    visitor.parameter(adapter.layer + ".lora_A.weight", adapter.update.a);
    visitor.parameter(adapter.layer + ".lora_B.weight", adapter.update.b);
  }
}

const OnnxInfo& OnnxModel::info() const { return import_->info; }

std::vector<TensorType> OnnxModel::input_types(const OnnxSizes& sizes) const {
  OnnxSizes chosen = sizes;
  std::vector<TensorType> types;
  try {
    for (const OnnxPort& port : info().inputs) types.push_back(onnx::sample_type(port, chosen));
  } catch (const Error& error) {
    fail("{}: cannot choose inputs for it: {}", import_->source, error.what());
  }
  return types;
}

std::vector<OnnxObstacle> OnnxModel::obstacles(const OnnxSizes& sizes) const {
  std::vector<OnnxObstacle> found = import_->obstacles;
  const detail::Trace trace;
  Variables weights;
  for (const auto& [name, variable] : parameters()) weights.push_back(variable);
  const auto total = [&] {
    // A walk that an obstacle ends early may come to none of them, which is no fault of its own.
    for (const Variable& weight : weights) std::ignore = weight.value();
    Tensor all = zeros({});
    for (const onnx::Edge& output : onnx::Walk(*import_, false).rehearse(sizes, found)) {
      if (output.tensor.defined() && is_float(output.tensor.dtype()))
        all = all + sum(output.tensor);
    }
    return all;
  };
  try {
    std::ignore = value_and_grad(total, weights)();
  } catch (const Error& error) {
    found.push_back({false, error.what()});
  }
  if (weights.empty())
    found.push_back({false, "it has no float weights that its outputs depend on"});
  std::ranges::stable_partition(found, &OnnxObstacle::stops_running);
  return found;
}

Tensors OnnxModel::forward(const Tensors& inputs) const {
  return naming_the_file(*import_, [&] {
    const InputNames names = names_of(info().inputs);
    if (inputs.size() != names.size()) {
      fail("it takes {} inputs ({}), not {}", names.size(), first_few(names, 8), inputs.size());
    }
    return lowered_for_any_batch(*import_, names, inputs, training());
  });
}

nn::NamedTensors OnnxModel::forward(const nn::NamedTensors& inputs) const {
  const InputNames names = names_in(*import_, inputs);
  return named_outputs(*import_, naming_the_file(*import_, [&] {
    return lowered_for_any_batch(*import_, names, in_the_order_of(names, inputs), training());
  }));
}

Tensor OnnxModel::forward(const Tensor& x) const { return forward(Tensors{x}).front(); }

OnnxModel OnnxModel::quantized(const std::function<void()>& calibrate) const {
  const auto reopened = [&](onnx::Model model) {
    return imported(std::move(model), import_->source, {import_->options.most_loop_turns});
  };
  onnx::Calibration calibration;  // NOLINT(misc-const-correctness): `calibrate` fills it.
  calibrate();
  const auto present = reopened(onnx::with_weights(*import_, nn::values_of(state())));
  return OnnxModel(reopened(onnx::quantized(*present, calibration)));
}

nn::NamedTensors OnnxModel::run(const nn::NamedTensors& inputs,
                                const CompileOptions& options) const {
  const InputNames names = names_in(*import_, inputs);
  CompileOptions settled = options;
  settled.device = options.device.value_or(default_device());
  return named_outputs(*import_, naming_the_file(*import_, [&] {
    const Tensors given = in_the_order_of(names, inputs);
    // An input that replaces a default may be a shape.
    if (!info().needs_host && names.size() == info().inputs.size()) {
      return runner_for(*import_, names, training(), settled)(given);
    }
    const UseDevice device(*settled.device);
    Tensors outputs = lowered(*import_, names, given, training());
    eval(outputs);
    return outputs;
  }));
}

}  // namespace impel
