#include <algorithm>
#include <bit>
#include <deque>
#include <ranges>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "data/share.h"
#include "impel/loader.h"
#include "impel/ops.h"
#include "jobs/confusion_counter.h"
#include "jobs/evaluator.h"
#include "jobs/pooling.h"
#include "tensor/access.h"

namespace impel {
namespace {

bool counts_confusion(const Task& task) {
  return task.confusion ||
         std::ranges::any_of(task.metrics, [](const Metric& each) { return !!each.of_confusion; });
}

bool collects(const Metric& metric) { return !metric.measure && !metric.of_confusion; }

// Enters the loss's sum and count, and then those of each metric that is a mean. What the other
// metrics collect follows the ledger's page, and last comes the summary for the confusion matrix.
Tensors measure(const Task& task, const Tensors& batch, Ledger& ledger) {
  const auto [output, target] = attempt(task, batch);
  Tensors figures = to_figures(task.loss(output, target));
  Tensors collected;
  for (const Metric& metric : task.metrics) {
    if (metric.measure) {
      std::ranges::copy(to_figures(metric.measure(output, target)), std::back_inserter(figures));
    } else if (collects(metric)) {
      collected.push_back(metric.collect(output, target));
    }
  }
  if (counts_confusion(task)) collected.push_back(ConfusionCounter::summarize(output, target));
  Tensors page = ledger.write(figures);
  page.insert(page.end(), collected.begin(), collected.end());
  return page;
}

size_t count_means(const std::vector<Metric>& metrics) {
  return 1 + std::ranges::count_if(metrics, [](const Metric& each) { return !!each.measure; });
}

std::vector<DType> columns_of(const Task& task) {
  std::vector<DType> columns;
  for (size_t i = 0; i < count_means(task.metrics); ++i) {
    columns.insert(columns.end(), {DType::F32, DType::I64});
  }
  return columns;
}

std::vector<Tally> pooled(const std::vector<Tally>& own, const distributed::Layout& layout) {
  std::vector<int64_t> words;
  for (const auto& [sum, count] : own)
    words.insert(words.end(), {std::bit_cast<int64_t>(sum), count});
  std::vector<Tally> totals(own.size());
  for (const Tensor& part : pool({Tensor(words, {std::ssize(words)})}, layout)) {
    words = part.to_vector<int64_t>();
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i].add({std::bit_cast<double>(words[2 * i]), words[2 * i + 1]});
    }
  }
  return totals;
}

Workload plan_prediction(const Task& task, const Tensors& inputs, int64_t batch_size,
                         const CompileOptions& options) {
  const int64_t samples = inputs.front().dim(0);
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), input.shape().with_dim(0, std::min(batch_size, samples))});
  }
  const ProgramInfo program = compile(task.forward, options).plan(types);
  const int64_t bytes_in = total_bytes(types);
  return {{{program, ceil_div(samples, batch_size), bytes_in, program.argument_bytes - bytes_in}}};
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

Evaluator::Evaluator(nn::Module& model, const Task& task, const CompileOptions& options,
                     distributed::Layout layout)
    : model_(model),
      metrics_(task.metrics),
      counts_confusion_(counts_confusion(task)),
      device_(options.device.value()),
      layout_(std::move(layout)),
      ledger_(device_, columns_of(task)),
      measure_(compile([this, task](const Tensors& batch) { return trace(task, batch); },
                       deferring(options))) {}

// A share is followed by the place of its first sample in the whole batch.
Tensors Evaluator::trace(const Task& task, Tensors arguments) {
  if (!is_shared()) return measure(task, arguments, ledger_);
  generator_.seek(detail::Access::step(generator_), arguments.back());
  arguments.pop_back();
  return measure(task, arguments, ledger_);
}

ProgramRuns Evaluator::plan(const Dataset& data, int64_t batch_size) const {
  const UseMode mode(model_, false);
  const UseGenerator random(generator_);
  const Share share(std::min(batch_size, data.size()), layout_.column->rank, layout_.column->size);
  std::vector<TensorType> batch = batch_types(data.fields(), std::max<int64_t>(share.count, 1));
  if (is_shared()) batch.push_back({DType::I64, {}});
  return {measure_.plan(batch), ceil_div(data.size(), batch_size), total_bytes(batch)};
}

std::optional<Evaluation> Evaluator::run(const DatasetPtr& data, int64_t batch_size,
                                         const std::function<bool()>& cancelled) {
  const UseMode mode(model_, false);
  const UseGenerator random(generator_);
  // A model that draws random numbers even now gets the same ones in every evaluation.
  generator_.seek(scalar<int64_t>(0), scalar<int64_t>(0));

  std::vector<Tally> tallies(count_means(metrics_));
  std::vector<Tensors> collected(std::ranges::count_if(metrics_, collects));
  ConfusionCounter counter;
  // A rank with no share of a batch runs a sample all the same, since others may need its weights.
  std::deque<bool> counts;
  const auto add = [&](const Ledger::Row& row) {
    for (size_t i = 0; counts.front() && i < tallies.size(); ++i) tallies[i].add(to_tally(row, i));
    counts.pop_front();
  };
  // Shuffling is what batches sequences by length.
  const bool shuffle = !data->lengths().empty();
  const runtime::Team& column = *layout_.column;
  Loader loader(data, {.batch_size = batch_size,
                       .shuffle = shuffle,
                       .device = device_,
                       .threads = layout_.group.cores(),
                       .share = column.rank,
                       .shares = column.size});
  std::optional<Tensors> batch;
  for (int64_t left = data->size(); (batch = loader.next()) && !(cancelled && cancelled());
       left -= batch_size) {
    const Share share(std::min(batch_size, left), column.rank, column.size);
    counts.push_back(share.count > 0);
    if (is_shared()) batch->push_back(scalar(share.first));
    Tensors page = measure_(*batch);
    if (counts_confusion_) {
      if (share.count > 0) counter.add(page.back());
      page.pop_back();
    }
    for (Tensors& parts : std::views::reverse(collected)) {
      if (share.count > 0) parts.push_back(page.back());
      page.pop_back();
    }
    ledger_.post(std::move(page), add);
  }
  ledger_.drain(add);
  if (batch) return std::nullopt;
  if (layout_.group.size() > 1) {
    tallies = pooled(tallies, layout_);
    for (Tensors& parts : collected) parts = pool(parts, layout_);
    const Tensors summaries = pool(std::exchange(counter, {}).summaries(), layout_);
    for (const Tensor& summary : summaries) counter.add(summary);
  }

  Evaluation evaluation{
      .samples = data->size(), .loss = tallies.front().mean(), .confusion = counter.finish()};
  auto tally = tallies.begin() + 1;
  auto parts = collected.begin();
  for (const Metric& metric : metrics_) {
    double& figure = evaluation.metrics[metric.name];
    if (collects(metric)) {
      figure = metric.conclude(*parts++);
    } else {
      figure = metric.measure ? (tally++)->mean() : metric.of_confusion(evaluation.confusion);
    }
  }
  return evaluation;
}

Evaluation evaluate(nn::Module& model, const Task& task, const DatasetPtr& data,
                    const EvaluateOptions& options) {
  if (!data || data->size() == 0) fail("there are no samples to evaluate on");
  check_fields(data->fields());
  const int64_t batch_size = batch_size_of(options);
  const Task completed = complete(task, model);
  const Placement placement = place(options.execution, [&](const CompileOptions& compiling) {
    return Workload{{Evaluator(model, completed, compiling).plan(*data, batch_size)}};
  });
  const UseDevice host(host_of(placement.device));
  Evaluator evaluator(model, completed, options_for(placement, options.execution));
  const auto throw_if_cancelled = [&] {
    check_cancelled(options);
    return false;
  };
  return evaluator.run(data, batch_size, throw_if_cancelled).value();
}

Tensor predict(nn::Module& model, const Task& task, const Tensors& inputs,
               const EvaluateOptions& options) {
  const int64_t samples = count_samples(inputs);
  const int64_t batch_size = batch_size_of(options);
  const Task completed = complete(task, model);
  const UseMode mode(model, false);
  const UseGenerator random(Generator{});
  const Placement placement = place(options.execution, [&](const CompileOptions& compiling) {
    return plan_prediction(completed, inputs, batch_size, compiling);
  });
  const UseDevice host(host_of(placement.device));
  const auto forward = compile(completed.forward, options_for(placement, options.execution));
  if (samples <= batch_size) return forward(inputs);

  std::vector<std::byte> bytes;
  const auto append = [&](const Tensor& output) {
    bytes.insert(bytes.end(), output.bytes().begin(), output.bytes().end());
  };
  TensorType type;
  Tensor previous;  // It is read while a GPU works on the next.
  for (int64_t first = 0; first < samples; first += batch_size) {
    check_cancelled(options);
    const Tensors part = part_of(inputs, first, batch_size);
    const Tensor output = forward(part);
    if (first == 0 && output.rank() > 0)
      type = {output.dtype(), output.shape().with_dim(0, samples)};
    if (output.rank() == 0 || output.shape() != type.shape.with_dim(0, part.front().dim(0))) {
      fail("predict: the output's first axis must count the samples, but {} of them gave {}",
           part.front().dim(0), output.shape());
    }
    if (previous.defined()) append(previous);
    previous = output;
  }
  append(previous);
  return Tensor::from_bytes(type, bytes);
}

Tensor predict(nn::Layer& model, const Tensor& inputs, const EvaluateOptions& options) {
  return predict(model, {}, {inputs}, options);
}

}  // namespace impel
