#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "impel/ops.h"
#include "jobs/commands/classifier.h"
#include "jobs/step.h"

namespace impel {
namespace {

constexpr int kWarmUpSteps = 2;
constexpr size_t kFewestSteps = 5;
constexpr double kDefaultSeconds = 1;

ModelConfig config_of(const BenchJob& job) {
  ModelConfig config =
      is_built_in(job.model) ? ModelConfig{job.model} : load_classifier(job.model).config;
  if (job.image_size) {
    if (*job.image_size < 1) fail("the image size must be at least 1, not {}", *job.image_size);
    if (config.input.rank() != 3) fail("{}: takes vectors, which have no image size", job.model);
    config.input = {config.input[0], *job.image_size, *job.image_size};
  }
  return config;
}

Tensors random_batch(const std::vector<TensorType>& types, int64_t classes) {
  Tensors batch{normal(types[0].shape), random_integers(types[1].shape, 0, classes)};
  eval(batch);
  return batch;
}

std::vector<double> time_steps(const BenchJob& job, const std::function<void()>& step) {
  for (int i = 0; i < kWarmUpSteps; ++i) step();
  std::vector<double> seconds;
  const Clock::time_point begin = Clock::now();
  while (job.steps ? std::ssize(seconds) < *job.steps
                   : seconds.size() < kFewestSteps || seconds_since(begin) < kDefaultSeconds) {
    const Clock::time_point start = Clock::now();
    step();
    seconds.push_back(seconds_since(start));
  }
  return seconds;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

BenchReport run_bench(const BenchJob& job) {
  const bool training = job.mode == "train";
  if (!training && job.mode != "infer")
    fail("there is no mode '{}'. Use train or infer.", job.mode);
  check_batch_size(job.batch_size);
  if (job.steps.value_or(1) < 1) fail("the number of steps must be at least 1, not {}", *job.steps);
  const CompileOptions compiling = resolve(job.execution);
  const UseDevice device(*compiling.device);
  const UseGenerator random{Generator(job.seed)};

  const ModelConfig config = config_of(job);
  const std::unique_ptr<nn::Layer> model = make_model(config);
  model->set_training(training);
  nn::SGD optimizer(model->parameters(), {.learning_rate = 0.01, .momentum = 0.9});
  const Task task = complete({}, *model);
  const TrainingStep train_step(*model, optimizer, task, {.seed = job.seed, .compile = compiling});
  const auto infer_step = compile(task.forward, compiling);

  const std::vector<TensorType> fields{{DType::F32, config.input}, {DType::I64, {}}};
  const std::vector<TensorType> types = batch_types(fields, job.batch_size);
  const ProgramInfo program =
      training ? train_step.plan(fields, job.batch_size).front() : infer_step.plan({types[0]});
  BenchReport report{.device = *compiling.device,
                     .flops = program.flops,
                     .launches = program.launches,
                     .planned_bytes = resident_bytes() + program.total_bytes()};
  check_fits(report.planned_bytes, report.device);

  const Tensors batch = random_batch(types, config.classes);
  const auto step = [&] {
    if (training) {
      train_step(batch);
    } else {
      infer_step(batch[0]);
    }
  };
  step();
  report.first_step_ms = 1e3 * seconds_since(job.launched);

  const std::vector<double> seconds = time_steps(job, step);
  report.steps = std::ssize(seconds);
  report.step_ms = 1e3 * median(seconds);
  report.peak_bytes = peak_resident_bytes();
  return report;
}

}  // namespace impel
