// What a model takes and holds, and what would stop it.
#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "impel/onnx.h"
#include "impel/random.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/model_names.h"

namespace impel {
namespace {

std::vector<std::string> describe_ports(const std::vector<OnnxPort>& ports) {
  std::vector<std::string> lines(ports.size());
  std::ranges::transform(ports, lines.begin(),
                         [](const OnnxPort& port) { return port.name + ": " + to_string(port); });
  return lines;
}

void count_parameters(const nn::Module& model, InspectReport& report) {
  for (const auto& [name, variable] : model.parameters()) {
    report.parameters.emplace_back(name, variable.shape());
  }
}

InspectReport inspect_onnx(const InspectJob& job) {
  const OnnxModel model = OnnxModel::load(job.model, {.on_notice = job.on_notice});
  const OnnxInfo& info = model.info();
  for (const auto& [symbol, size] : job.sizes) {
    const auto has_it = [&, &wanted = symbol](const OnnxPort& port) {
      return port.shape && std::ranges::count(*port.shape, wanted, &OnnxDimension::symbol) > 0;
    };
    if (std::ranges::none_of(info.inputs, has_it)) {
      fail("{}: no input has a size named '{}'", job.model, symbol);
    }
    if (size < 0) fail("the size '{}' cannot be {}", symbol, size);
  }
  InspectReport report{.format = fmt::format("ONNX, opset {}{}{}", info.opset,
                                             info.producer.empty() ? "" : ", from ", info.producer),
                       .inputs = describe_ports(info.inputs),
                       .outputs = describe_ports(info.outputs),
                       .ops = info.ops};
  count_parameters(model, report);
  for (const auto& [stops_running, message] : model.obstacles(job.sizes)) {
    (stops_running ? report.stops_running : report.stops_training).push_back(message);
  }
  if (!report.stops_running.empty() || info.needs_host) return report;
  report.planned_for = model.input_types(job.sizes);
  const auto forward = [&](const Tensors& x) { return model.forward(x); };
  report.flops = compile(forward, {.device = Device::cpu()}).plan(report.planned_for).flops;
  return report;
}

}  // namespace

InspectReport run_inspect(const InspectJob& job) {
  if (is_onnx_model(job.model)) return inspect_onnx(job);
  if (!job.sizes.empty()) fail("{}: only an ONNX model has sizes with names", job.model);
  const UseGenerator aside(Generator{});
  const BenchJob one{.model = job.model, .mode = "infer", .batch_size = 1, .hub = job.hub};
  const Subject subject =
      kind_to_train(job.model, job.hub) == ModelKind::Text ? text_subject(one) : image_subject(one);
  subject.model->set_training(false);
  const Tensors inputs(subject.batch.begin(), subject.batch.end() - 1);
  InspectReport report{.format = is_built_in(job.model) ? "built in" : "a checkpoint",
                       .outputs = {"scores: " + to_string(subject.task.forward(inputs).type())}};
  for (const Tensor& input : inputs) {
    report.inputs.push_back("input: " + to_string(input.type()));
    report.planned_for.push_back(input.type());
  }
  count_parameters(*subject.model, report);
  const auto* text = dynamic_cast<const LanguageModel*>(subject.model.get());
  if (const auto format = text != nullptr ? text->info().weight_format : std::nullopt) {
    report.stops_training.push_back(fmt::format("it is quantised to {}", name_of(*format)));
    // A byte holds two weights of four bits.
    for (const auto& [name, weight] : text->parameters()) {
      if (weight.dtype() != DType::U8) continue;
      for (auto& [listed, shape] : report.parameters) {
        if (listed == name) shape = shape.with_dim(1, 2 * shape[1]);
      }
    }
  }
  report.flops =
      compile(subject.task.forward, {.device = Device::cpu()}).plan(report.planned_for).flops;
  return report;
}

}  // namespace impel
