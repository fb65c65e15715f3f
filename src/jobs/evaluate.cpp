#include "base/fail.h"
#include "base/format.h"
#include "impel/loader.h"
#include "impel/ops.h"
#include "jobs/evaluator.h"

namespace impel {
namespace {

// The loss's sum and count, and then each metric's.
Tensors measure(const Task& task, const Tensors& batch) {
  const Tensor output = output_for(task, batch);
  Tensors results = to_results(task.loss(output, batch.back()));
  for (const Metric& metric : task.metrics) {
    const Tensors pair = to_results(metric.measure(output, batch.back()));
    results.insert(results.end(), pair.begin(), pair.end());
  }
  return results;
}

int64_t count_samples(const Tensors& inputs) {
  if (inputs.empty()) fail("predict: there are no inputs");
  for (const Tensor& input : inputs) {
    if (input.rank() == 0 || input.dim(0) != inputs.front().dim(0)) {
      fail("predict: the inputs' first axes must count the same samples, but one is {}",
           input.shape());
    }
  }
  return inputs.front().dim(0);
}

}  // namespace

Evaluator::Evaluator(nn::Module& model, const Task& task, const CompileOptions& options)
    : model_(model),
      metrics_(task.metrics),
      measure_(compile([task](const Tensors& batch) { return measure(task, batch); }, options)) {}

ProgramInfo Evaluator::plan(const std::vector<TensorType>& batch) const {
  const UseMode mode(model_, false);
  const UseGenerator random(generator_);
  return measure_.plan(batch);
}

std::optional<Evaluation> Evaluator::run(const DatasetPtr& data, int64_t batch_size,
                                         const std::function<bool()>& cancelled) {
  const UseMode mode(model_, false);
  const UseGenerator random(generator_);
  // A model that draws random numbers even now gets the same ones in every evaluation.
  generator_.seek(scalar<int64_t>(0), scalar<int64_t>(0));

  std::vector<Tally> tallies(1 + metrics_.size());
  Loader loader(data, {.batch_size = batch_size, .shuffle = false});
  while (const std::optional<Tensors> batch = loader.next()) {
    if (cancelled && cancelled()) return std::nullopt;
    const Tensors results = measure_(*batch);
    for (size_t i = 0; i < tallies.size(); ++i) tallies[i].add(to_tally(results, i));
  }

  Evaluation evaluation{.samples = data->size(), .loss = tallies.front().mean()};
  for (size_t i = 0; i < metrics_.size(); ++i) {
    evaluation.metrics[metrics_[i].name] = tallies[i + 1].mean();
  }
  return evaluation;
}

Evaluation evaluate(nn::Module& model, const Task& task, const DatasetPtr& data,
                    const EvaluateOptions& options) {
  if (!data || data->size() == 0) fail("there are no samples to evaluate on");
  check_fields(data->fields());
  check_batch_size(options.batch_size);
  Evaluator evaluator(model, complete(task, model), resolve(options.execution));
  return evaluator.run(data, options.batch_size).value();
}

Tensor predict(nn::Module& model, const Task& task, const Tensors& inputs,
               const EvaluateOptions& options) {
  const int64_t samples = count_samples(inputs);
  check_batch_size(options.batch_size);
  const auto forward = compile(complete(task, model).forward, resolve(options.execution));
  const UseMode mode(model, false);
  const UseGenerator random(Generator{});
  if (samples <= options.batch_size) return forward(inputs);

  std::vector<std::byte> bytes;
  TensorType type;
  for (int64_t first = 0; first < samples; first += options.batch_size) {
    const Tensors part = part_of(inputs, first, options.batch_size);
    const Tensor output = forward(part);
    if (first == 0 && output.rank() > 0)
      type = {output.dtype(), output.shape().with_dim(0, samples)};
    if (output.rank() == 0 || output.shape() != type.shape.with_dim(0, part.front().dim(0))) {
      fail("predict: the output's first axis must count the samples, but {} of them gave {}",
           part.front().dim(0), output.shape());
    }
    bytes.insert(bytes.end(), output.bytes().begin(), output.bytes().end());
  }
  return Tensor::from_bytes(type, bytes);
}

Tensor predict(nn::Layer& model, const Tensor& inputs, const EvaluateOptions& options) {
  return predict(model, {}, {inputs}, options);
}

}  // namespace impel
