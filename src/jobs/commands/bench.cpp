#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/machine.h"
#include "impel/ops.h"
#include "jobs/agreement.h"
#include "jobs/choice/timing.h"
#include "jobs/commands/subject.h"
#include "jobs/run_plan.h"
#include "jobs/step.h"

namespace impel {
namespace {

constexpr int kWarmUpSteps = 2;
constexpr size_t kFewestRounds = 5;
constexpr double kDefaultSeconds = 1;
// With no number of steps, the device is chosen as for a long run.
constexpr int64_t kLongRun = 100'000;

Step training_step(const BenchJob& job, const Subject& subject, const CompileOptions& options) {
  const distributed::Layout layout(job.parallel);
  distributed::distribute(*subject.model, *subject.optimizer, layout);
  const auto step = std::make_shared<TrainingStep>(
      *subject.model, *subject.optimizer, subject.task,
      StepOptions{.seed = job.seed, .compile = options, .layout = layout});
  const int64_t samples = subject.batch[0].dim(0) * layout.column->size;
  return {step->plan(fields_of(subject.batch), samples).front(),
          [step, &subject] { (*step)(subject.batch); }};
}

Step step_of(const BenchJob& job, const Subject& subject, const CompileOptions& options) {
  if (job.mode == "decode") return decoding_step(subject, options);
  return job.mode == "train" ? training_step(job, subject, options)
                             : forward_step(subject, options);
}

// The CPU's steps are timed one by one. A GPU's are queued back to back, as the trainer's are.
std::vector<Round> time_steps(const BenchJob& job, const Device& device, FunctionRef<void()> step) {
  for (int i = 0; i < kWarmUpSteps; ++i) step();
  std::vector<Round> rounds;
  if (job.steps) {
    const int64_t most = device.is_gpu() ? ceil_div(*job.steps, int64_t{kFewestRounds}) : 1;
    for (int64_t left = *job.steps; left > 0; left -= rounds.back().calls) {
      rounds.push_back(time_round(device, step, std::min(most, left)));
    }
    return rounds;
  }
  const Clock::time_point begin = Clock::now();
  const ProcessGroup& group = job.parallel.group;
  if (device.is_gpu() && group.size() == 1) rounds = time_rounds(device, step, kDefaultSeconds);
  while (group.any(rounds.size() < kFewestRounds || seconds_since(begin) < kDefaultSeconds)) {
    rounds.push_back(time_round(device, step));
  }
  return rounds;
}

// With no batch size, each rank takes the usual one.
BenchJob one_share_of(BenchJob job) {
  const ProcessGroup& group = job.parallel.group;
  Facts facts = facts_of(job.parallel);
  facts.insert({{"the model", job.model},
                {"the mode", job.mode},
                {"the batch size", std::to_string(job.batch_size.value_or(0))},
                {"the length", std::to_string(job.length.value_or(0))},
                {"the image size", std::to_string(job.image_size.value_or(0))},
                {"the number of steps", std::to_string(job.steps.value_or(0))}});
  agree(group, std::move(facts));
  if (group.size() > 1 && job.mode != "train") fail("only training is timed on several ranks");
  const int shares = distributed::Layout(job.parallel).column->size;
  if (job.batch_size && *job.batch_size % shares != 0) {
    fail("to be timed, a batch of {} must divide among its {} ranks", *job.batch_size, shares);
  }
  if (job.batch_size) *job.batch_size /= shares;
  job.execution = for_rank(std::move(job.execution), group);
  return job;
}

}  // namespace

BenchReport run_bench(const BenchJob& given) {
  check_execution(given.execution);
  const BenchJob job = one_share_of(given);
  const distributed::Layout layout(job.parallel);
  const UseGenerator random{Generator(job.seed)};
  const Subject subject = subject_of(job);
  const Placement placement = place(job.execution, [&](const CompileOptions& options) {
    return Workload{{{step_of(job, subject, options).program, job.steps.value_or(kLongRun)}}};
  });
  const Device& device = placement.device;
  const UseDevice host(host_of(device));
  const Clock::time_point before = Clock::now();
  const auto [program, step] = step_of(job, subject, options_for(placement, job.execution));
  const double compile_ms = 1e3 * seconds_since(before);
  const int64_t process =
      device.is_gpu() ? 0 : resident_bytes() + mpi_scratch_bytes(layout.group.size());
  BenchReport report{.placement = placement,
                     .batch_size = subject.batch[0].dim(0) * layout.column->size,
                     .compile_ms = compile_ms,
                     .flops = program.flops * layout.group.size(),
                     .launches = program.launches,
                     .replays = program.replays,
                     .planned_bytes = process + program.total_bytes()};
  check_fits(report.planned_bytes, device);

  eval(subject.batch);
  step();
  wait_for(device);
  report.first_step_ms = 1e3 * seconds_since(job.launched);

  const std::vector<Round> rounds = time_steps(job, device, step);
  for (const Round& round : rounds) report.steps += round.calls;
  report.step_ms = 1e3 * median_seconds(rounds);
  report.planned_bytes = layout.world().largest(report.planned_bytes);
  report.peak_bytes = layout.world().largest(peak_bytes(device));
  return report;
}

}  // namespace impel
