// From named tensors to named tensors.
#include "base/fail.h"
#include "data/table/text_file.h"
#include "impel/arrays.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/predictor.h"

namespace impel {
namespace {

bool is_named_npz(const Path& path) { return data::extension_of(path) == "npz"; }

nn::NamedTensors read_tensors(const Path& path, const OnnxInfo& info) {
  if (is_named_npz(path)) return load_npz(path);
  if (data::extension_of(path) != "npy") return load_safetensors(path).tensors;
  if (info.inputs.size() != 1) {
    fail("{}: is one array, but the model has {} inputs. Give them by name, in an .npz file.",
         path.string(), info.inputs.size());
  }
  return {{info.inputs.front().name, load_npy(path)}};
}

}  // namespace

nn::NamedTensors run_named(const OnnxModel& model, const nn::NamedTensors& inputs, Seat& seat) {
  const CompileOptions& options = seat.take([&](const CompileOptions& candidate) {
    std::vector<TensorType> types;
    for (const OnnxPort& port : model.info().inputs) {
      if (inputs.contains(port.name)) types.push_back(inputs.at(port.name).type());
    }
    // What cannot be planned counts as no work, and so stays on the CPU.
    if (model.info().needs_host || types.size() < model.info().inputs.size()) return Workload{};
    const auto forward = compile([&](const Tensors& x) { return model.forward(x); }, candidate);
    return Workload{{{forward.plan(types), 1, total_bytes(types)}}};
  });
  const UseDevice host(host_of(options.device.value()));
  return model.run(inputs, options);
}

nn::NamedTensors run_graph(const RunJob& job) {
  check_execution(job.execution);
  if (!is_onnx_model(job.model)) refuse_nameless(job.model);
  if (!job.outputs.empty() && !is_named_npz(job.outputs) &&
      data::extension_of(job.outputs) != "safetensors") {
    fail("{}: the name must end in .safetensors or .npz", job.outputs.string());
  }
  if (std::error_code absent; std::filesystem::equivalent(job.inputs, job.outputs, absent)) {
    fail("{}: holds the inputs. Choose other --outputs.", job.outputs.string());
  }
  const OnnxModel model = OnnxModel::load(job.model, {.on_notice = job.on_notice});
  const nn::NamedTensors inputs =
      job.inputs.empty() ? nn::NamedTensors{} : read_tensors(job.inputs, model.info());
  Seat seat(job.execution, false);
  nn::NamedTensors outputs = run_named(model, inputs, seat);
  if (is_named_npz(job.outputs)) {
    save_npz(job.outputs, outputs);
  } else if (!job.outputs.empty()) {
    save_safetensors(job.outputs, {outputs});
  }
  return outputs;
}

}  // namespace impel
