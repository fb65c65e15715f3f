// Serving an ONNX file as the graph that it is.
#include <algorithm>

#include "base/fail.h"
#include "data/table/text_file.h"
#include "formats/json.h"
#include "impel/onnx.h"
#include "jobs/commands/serve/service.h"

namespace impel::serve {
namespace {

std::vector<Port> ports_of(const std::vector<OnnxPort>& declared, const std::string& model) {
  std::vector<Port> ports;
  for (const OnnxPort& port : declared) {
    if (!port.dtype)
      fail("{}: its '{}' is a {}, which cannot be served", model, port.name, port.type);
    Dims shape;
    for (const OnnxDimension& each : port.shape.value_or(std::vector<OnnxDimension>(1))) {
      shape.push_back(each.size.value_or(-1));
    }
    ports.push_back({port.name, datatype_of(*port.dtype), shape});
  }
  return ports;
}

// Only its name tells that a first axis counts samples that have nothing to do with one another.
bool has_batch_axis(const OnnxInfo& info) {
  const auto starts_with_batch = [](const OnnxPort& port) {
    if (!port.shape || port.shape->empty()) return false;
    const std::string symbol = data::folded(port.shape->front().symbol);
    return symbol == "n" || symbol == "b" || symbol.starts_with("batch");
  };
  return !info.needs_host && std::ranges::all_of(info.inputs, starts_with_batch) &&
         std::ranges::all_of(info.outputs, starts_with_batch);
}

class GraphService final : public Service {
 public:
  GraphService(const ServeJob& job, Queue& queue)
      : model_(OnnxModel::load(job.model, {.on_notice = job.on_notice})),
        batches_(has_batch_axis(model_.info())) {
    inputs = ports_of(model_.info().inputs, job.model);
    outputs = ports_of(model_.info().outputs, job.model);
    for (const OnnxObstacle& obstacle : model_.obstacles()) {
      if (obstacle.stops_running && job.on_notice) job.on_notice("warning: " + obstacle.message);
    }
    if (inputs.empty()) fail("{}: has no inputs", job.model);
    // What cannot be planned counts as no work, and so stays on the CPU.
    const Placement placement = place(job.execution, [&](const CompileOptions& options) {
      if (model_.info().needs_host || !model_.obstacles().empty()) return Workload{};
      const auto forward = compile([&](const Tensors& x) { return model_.forward(x); }, options);
      return Workload{
          {{forward.plan(model_.input_types()), kManyRuns, total_bytes(model_.input_types())}}};
    });
    batcher_.emplace(
        job, queue, batches_ ? Sharing::Alike : Sharing::None, placement.device,
        std::bind_front(&GraphService::run, this, packing(options_for(placement, job.execution))));
  }

  void work() override { batcher_.value().work(); }

  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& /*parameters*/) const override {
    Tensors given;
    for (const Port& port : inputs) given.push_back(find_array(arrays, port.name)->to_tensor());
    const int64_t rows = given[0].rank() == 0 ? 0 : given[0].dim(0);
    const auto has_rows = [&](const Tensor& x) { return x.rank() > 0 && x.dim(0) == rows; };
    if (batches_ && (rows == 0 || !std::ranges::all_of(given, has_rows))) {
      fail("the inputs' first axes must all count the same samples, and at least one");
    }
    Inputs samples;
    if (!batches_) samples.add(given);
    for (int64_t row = 0; batches_ && row < rows; ++row) {
      Tensors sample;
      for (const Tensor& x : given) sample.push_back(row_of(x, row));
      samples.add(std::move(sample));
    }
    const std::vector<Tensors> results = batcher_.value().answer(request, std::move(samples));
    Arrays all;
    for (size_t i = 0; i < outputs.size(); ++i) {
      Array& array = all.emplace_back(Array::of(outputs[i].name, results[0][i]));
      for (size_t row = 1; row < results.size(); ++row)
        array.bytes += Array::of("", results[row][i]).bytes;
      if (batches_) array.shape = array.shape.with_dim(0, rows * array.shape[0]);
    }
    return all;
  }

 private:
  [[nodiscard]] Tensors run(const CompileOptions& options, const Tensors& given) const {
    nn::NamedTensors named;
    for (size_t i = 0; i < inputs.size(); ++i) named[inputs[i].name] = given[i];
    named = model_.run(named, options);
    Tensors results;
    for (const Port& port : outputs) results.push_back(named.at(port.name));
    return results;
  }

  OnnxModel model_;
  bool batches_;
  std::optional<Batcher> batcher_;
};

}  // namespace

std::unique_ptr<Service> open_graph(const ServeJob& job, Queue& queue) {
  return std::make_unique<GraphService>(job, queue);
}

}  // namespace impel::serve
