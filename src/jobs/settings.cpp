#include "jobs/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "formats/checksum.h"
#include "impel/ops.h"

namespace impel {
namespace {

// Far above real use, and low enough that sums of two cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 50;

void check_count(std::string_view name, int64_t value, int64_t least) {
  if (value < least) fail("{} must be at least {}, not {}", name, least, value);
  if (value > kLargestCount) fail("{} must be at most {}, not {}", name, kLargestCount, value);
}

std::string describe_fields(const Dataset& data) {
  return fmt::format("{}", fmt::join(data.fields(), " and "));
}

std::string describe_data(const DatasetPtr& data) {
  if (!data) return "none";
  return fmt::format("{} samples of {} (fingerprint {:016x})", data->size(), describe_fields(*data),
                     data->fingerprint());
}

template <class T>
std::string or_none(T value) {
  return value == 0 ? "none" : fmt::to_string(value);
}

// A schedule is code, so it is known by its values, which must not depend on where the run is.
std::string sample_rates(const nn::Optimizer& optimizer, int64_t steps) {
  const UseDevice host(Device::cpu(1));
  Tensors rates;
  for (const int64_t step : {int64_t{0}, steps / 4, steps / 2, steps - 1}) {
    rates.push_back(optimizer.learning_rate(scalar(step)));
  }
  return fmt::format("[{:.5g}]", fmt::join(stack(rates).to_vector(), ", "));
}

}  // namespace

int64_t count_steps(int64_t samples, const TrainOptions& options) {
  if (samples < 1) fail("there are no samples to train on");
  check_count("the batch size", batch_size_of(options), 1);
  check_count("the number of epochs", options.epochs.value_or(1), 1);
  check_count("the number of steps", options.steps.value_or(1), 1);
  if (options.steps && !options.epochs) return *options.steps;
  const int64_t batches = ceil_div(samples, batch_size_of(options));
  const int64_t epochs = std::min(options.epochs.value_or(1), ceil_div(kLargestCount, batches));
  return std::min(epochs * batches, options.steps.value_or(kLargestCount));
}

void check_run(const nn::Optimizer& optimizer, const Task& task, const Split& data,
               const TrainOptions& options) {
  check_execution(options.execution);
  // These two check their own arguments.
  std::ignore = count_steps(data.train ? data.train->size() : 0, options);
  std::ignore = Monitor(options.monitor, task.metrics);

  check_fields(data.train->fields());
  if (data.validation) {
    if (data.validation->size() == 0) fail("the validation data has no samples");
    if (data.validation->fields().size() != data.train->fields().size()) {
      fail("the training samples are {}, but the validation samples are {}",
           describe_fields(*data.train), describe_fields(*data.validation));
    }
  }
  if (optimizer.trainable().empty()) fail("the optimizer has no parameters that are not frozen");

  check_count("the micro-batch size", options.micro_batch_size, 0);
  if (options.memory) check_count("the memory, in bytes,", *options.memory, 1);
  check_count("the patience", options.patience, 0);
  if (options.patience > 0 && !data.validation) fail("early stopping needs validation data");
  if (const double clip = options.clip.value_or(0); !std::isfinite(clip) || clip < 0) {
    fail("the clipping limit must be a positive number, or 0 for none, not {}", clip);
  }

  const CheckpointOptions& checkpoint = options.checkpoint;
  check_count("the steps between checkpoints", checkpoint.every, 0);
  if (checkpoint.folder.empty() && (checkpoint.resume || checkpoint.every > 0)) {
    fail("{} needs a checkpoint folder", checkpoint.resume ? "resuming" : "saving checkpoints");
  }
}

Monitor::Monitor(const std::string& name, const std::vector<Metric>& metrics) {
  if (name == "loss" || (name.empty() && metrics.empty())) return;
  const auto found =
      name.empty() ? metrics.begin() : std::ranges::find(metrics, name, &Metric::name);
  if (found == metrics.end()) {
    std::string names = "loss";
    for (const Metric& metric : metrics) names += ", " + metric.name;
    fail("there is no metric '{}' to monitor. Use one of: {}.", name, names);
  }
  name_ = found->name;
  higher_is_better_ = found->higher_is_better;
}

double Monitor::score(const Evaluation& evaluation) const {
  const auto metric = evaluation.metrics.find(name_);
  const double value = metric == evaluation.metrics.end() ? evaluation.loss : metric->second;
  if (std::isnan(value)) return -std::numeric_limits<double>::infinity();
  return higher_is_better_ ? value : -value;
}

bool Monitor::better(const Evaluation& candidate, const Evaluation& best) const {
  return score(candidate) > score(best);
}

std::vector<std::string> frozen_parameters(const nn::Module& model) {
  std::vector<std::string> names;
  for (const auto& [name, variable] : model.parameters()) {
    if (!variable.trainable()) names.push_back(name);
  }
  return names;
}

Facts facts_of(const nn::Module& model, const TrainOptions& options) {
  std::string shapes;
  for (const auto& [name, variable] : model.state()) {
    shapes += fmt::format("{} {}\n", name, variable.type());
  }
  const CheckpointOptions& checkpoint = options.checkpoint;
  Facts facts = facts_of(options.parallel);
  facts.insert({{"the model's layout",
                 fmt::format("{} parameters (fingerprint {:016x})", model.parameter_count(),
                             checksum(std::as_bytes(std::span(shapes))))},
                {"the folder", checkpoint.folder.string()},
                {"the steps between checkpoints", or_none(checkpoint.every)},
                {"resuming", checkpoint.resume ? "on" : "off"},
                {"overwriting", checkpoint.overwrite ? "on" : "off"},
                {"the memory", or_none(options.memory.value_or(0))}});
  return facts;
}

Settings settings_of(const nn::Module& model, const nn::Optimizer& optimizer, const Task& task,
                     const Split& data, const TrainOptions& options) {
  Settings settings;
  settings.chosen = {
      {"the training data", describe_data(data.train)},
      {"the validation data", describe_data(data.validation)},
      {"the number of epochs", or_none(options.epochs.value_or(0))},
      {"the number of steps", or_none(options.steps.value_or(0))},
      {"the batch size", fmt::to_string(batch_size_of(options))},
      {"the micro-batch size", or_none(options.micro_batch_size)},
      {"the seed", fmt::to_string(options.seed)},
      {"the clipping limit", or_none(options.clip.value_or(0))},
      {"the monitored figure", Monitor(options.monitor, task.metrics).name()},
      {"the patience", or_none(options.patience)},
      {"the epoch to keep", options.keep_best ? "the best" : "the last"},
  };
  // Of the ways to spread a run, only these two change its result.
  if (options.parallel.bf16_gradients) settings.chosen["the gradients' type"] = "bf16";
  if (!options.parallel.sync_batch_norm) settings.chosen["batch norm"] = "local";
  settings.chosen.insert(options.checkpoint.settings.begin(), options.checkpoint.settings.end());

  const SavedModel& description = options.checkpoint.description;
  settings.derived = {
      {"the model's config", description.config},
      {"the preprocessing", description.preprocessing},
      {"the list of labels", fmt::format("[{}]", fmt::join(description.labels, ", "))},
      {"the list of frozen parameters",
       fmt::format("[{}]", fmt::join(frozen_parameters(model), ", "))},
      {"the learning rate over the run",
       sample_rates(optimizer, count_steps(data.train->size(), options))},
  };
  for (const auto& [name, value] : optimizer.settings()) settings.derived["the " + name] = value;
  return settings;
}

}  // namespace impel
