#include "jobs/running.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"

namespace impel {
namespace {

// Lists modules with their modes, parents first.
class ModeRecorder : public nn::Visitor {
 public:
  void parameter(std::string_view /*name*/, Variable& /*variable*/) override {}
  void buffer(std::string_view /*name*/, Variable& /*variable*/) override {}
  void child(std::string_view /*name*/, nn::Module& module) override {
    modes.emplace_back(&module, module.training());
    module.visit(*this);
  }

  std::vector<std::pair<nn::Module*, bool>> modes;
};

}  // namespace

Task complete(Task task, nn::Module& model) {
  if (!task.loss) fail("the task has no loss");
  std::set<std::string> names{"loss"};
  for (const Metric& metric : task.metrics) {
    if (!metric.measure && !metric.of_confusion && !(metric.collect && metric.conclude)) {
      fail("the metric '{}' has no function", metric.name);
    }
    if (!names.insert(metric.name).second) fail("the metric name '{}' is taken", metric.name);
  }
  if (task.forward) return task;

  const auto* layer = dynamic_cast<const nn::Layer*>(&model);
  if (layer == nullptr) fail("the model is not an nn::Layer, so the task needs a forward function");
  task.forward = [layer](const Tensors& inputs) {
    if (inputs.size() != 1) {
      fail("a layer takes one input, not {}, so the task needs a forward function", inputs.size());
    }
    return layer->forward(inputs.front());
  };
  return task;
}

Attempt attempt(const Task& task, const Tensors& batch) {
  const Tensors fields = task.prepare ? task.prepare(batch) : batch;
  if (fields.size() < 2) fail("the task's prepare function must give an input and a target");
  return {task.forward({fields.begin(), fields.end() - 1}), fields.back()};
}

void check_cancelled(const EvaluateOptions& options) {
  if (options.cancelled && options.cancelled()) fail<Cancelled>("stopped before the end");
}

void check_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail("the batch size must be at least 1, not {}", batch_size);
}

void check_fields(const std::vector<TensorType>& fields) {
  if (fields.size() < 2) fail("each sample needs an input and a target, but has only one field");
}

std::vector<TensorType> batch_types(std::vector<TensorType> fields, int64_t samples) {
  for (TensorType& field : fields) {
    Dims dims = field.shape.dims();
    dims.insert(dims.begin(), samples);
    field.shape = dims;
  }
  return fields;
}

int64_t total_bytes(const std::vector<TensorType>& types) {
  int64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

int64_t variable_bytes(const nn::NamedVariables& variables) {
  int64_t bytes = 0;
  for (const auto& [name, variable] : variables) bytes += variable.type().bytes();
  return bytes;
}

// A lazy slice would be another program for each offset.
Tensors part_of(const Tensors& batch, int64_t first, int64_t count) {
  Tensors part;
  for (const Tensor& field : batch) {
    const int64_t samples = field.dim(0);
    const TensorType type{field.dtype(),
                          field.shape().with_dim(0, std::min(count, samples - first))};
    const int64_t offset = samples == 0 ? 0 : field.type().bytes() / samples * first;
    part.push_back(Tensor::from_bytes(type, field.bytes().subspan(offset, type.bytes())));
  }
  return part;
}

bool all_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return true;
  const Tensor wide = cast(tensor, DType::F32);
  const std::span values(reinterpret_cast<const float*>(wide.bytes().data()), wide.elements());
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::optional<std::string> first_not_finite(const nn::NamedVariables& variables,
                                            const Device& device) {
  const UseDevice use(device);
  Tensor first = scalar(std::ssize(variables));
  for (int64_t i = std::ssize(variables) - 1; i >= 0; --i) {
    const Variable& variable = variables[i].variable;
    if (!is_float(variable.dtype())) continue;
    // Zero times a number is zero, and times anything else NaN.
    first = where(sum(cast(variable, DType::F32) * 0) == 0, first, i);
  }
  const auto index = first.item<int64_t>();
  return index < std::ssize(variables) ? std::optional(variables[index].name) : std::nullopt;
}

CompileOptions deferring(CompileOptions options) {
  options.defer_checks = true;
  return options;
}

CompileOptions packing(CompileOptions options, int64_t runs) {
  constexpr int64_t kFewestRuns = 16;
  options.pack_weights = options.pack_weights || runs >= kFewestRuns;
  return options;
}

void check_fits(int64_t bytes, const Device& device) {
  if (const int64_t most = describe(device).memory_bytes; bytes > most) {
    fail<RunError>("the job needs {} of memory, but {} has {}. Run fewer samples at once.",
                   format_bytes(bytes), device.name(), format_bytes(most));
  }
}

Tensors to_figures(const nn::Loss& loss) {
  if (!loss.sum.defined() || !loss.count.defined() || loss.sum.rank() != 0 ||
      loss.count.rank() != 0) {
    fail("a loss or a metric must give a sum and a count that are both scalars");
  }
  return {cast(loss.sum, DType::F32), cast(loss.count, DType::I64)};
}

Tally to_tally(const std::vector<double>& figures, size_t position) {
  return {figures[2 * position], static_cast<int64_t>(figures[2 * position + 1])};
}

UseMode::UseMode(nn::Module& model, bool training) {
  if (training && model.training()) return;
  ModeRecorder recorder;
  recorder.child("", model);
  previous_ = std::move(recorder.modes);
  model.set_training(training);
}

UseMode::~UseMode() {
  for (const auto& [module, training] : previous_) module->set_training(training);
}

}  // namespace impel
