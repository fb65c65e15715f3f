#include "jobs/run_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "base/machine.h"
#include "data/share.h"
#include "impel/loader.h"
#include "nn/named.h"
#include "tensor/division.h"

namespace impel {
namespace {

// A GPU holds on to the batches of the steps that the host has run ahead by.
constexpr int64_t kBatchesInFlight = 8;
constexpr int64_t kUncountedBytes = 8 << 20;
// Of the pieces of sums that may be under way at once.
constexpr int64_t kMpiScratchBytes = 16 << 20;

int64_t held_bytes(const nn::NamedVariables& variables) {
  return variable_bytes(distributed::held(variables));
}

// Programs of one model share its variables and one arena.
int64_t bytes_of(const Workload& workload, int64_t batches_in_flight, int64_t least_arena = 0) {
  ProgramInfo shared{.arena_bytes = least_arena};
  for (const auto& [program, runs, bytes_in, bytes_out] : workload.programs) {
    shared.variable_bytes = std::max(shared.variable_bytes, program.variable_bytes);
    shared.argument_bytes =
        std::max(shared.argument_bytes,
                 program.argument_bytes + std::min(runs, batches_in_flight) * bytes_in);
    shared.arena_bytes = std::max(shared.arena_bytes, program.arena_bytes);
  }
  return shared.total_bytes();
}

int64_t checkpoint_bytes(const Training& run) {
  if (run.options.checkpoint.folder.empty()) return 0;
  return held_bytes(run.saved_state()) + best_bytes(run) + held_bytes(run.optimizer.state());
}

// Ranks with unlike shares must still make the same choices, so rank 0's trial stands for all.
Trial shared(Trial trial, const ProcessGroup& group) {
  const std::string own(reinterpret_cast<const char*>(&trial), sizeof trial);
  group.exchange(own)[0].copy(reinterpret_cast<char*>(&trial), sizeof trial);
  return trial;
}

}  // namespace

// They are copied only when another epoch comes to change them.
int64_t best_bytes(const Training& run) {
  const int64_t samples = run.data.train->size();
  const bool goes_on =
      count_steps(samples, run.options) > ceil_div(samples, batch_size_of(run.options));
  return run.data.validation && run.options.keep_best && goes_on ? held_bytes(run.saved_state())
                                                                 : 0;
}

// They are gathered one at a time, and each is then copied out of its padding or into its order.
int64_t gathering_bytes(const Training& run) {
  int64_t most = 0;
  for (const auto& [name, variable] : run.saved_state()) {
    if (detail::division_of(variable) != nullptr) most = std::max(most, variable.type().bytes());
  }
  return 2 * most;
}

int64_t prefetch_bytes(const Training& run) {
  const auto bytes_for = [&](const DatasetPtr& data, int64_t batch_size) {
    if (!data) return int64_t{0};
    return Loader(data, {.batch_size = batch_size, .shares = run.layout.column->size})
        .prefetch_bytes();
  };
  return bytes_for(run.data.train, batch_size_of(run.options)) +
         bytes_for(run.data.validation, run.validation_batch_size());
}

StepOptions Training::step_options(const CompileOptions& compiling) const {
  StepOptions step{thrift.micro_batch_size, options.clip.value_or(0), options.seed, compiling,
                   layout};
  step.compile.recompute = thrift.recompute;
  return step;
}

int64_t Training::validation_batch_size() const {
  const int64_t micro = thrift.micro_batch_size * layout.column->size;
  return micro > 0 ? std::min(micro, batch_size_of(options)) : batch_size_of(options);
}

int64_t Training::share_size() const {
  return Share(batch_size_of(options), 0, layout.column->size).count;
}

nn::NamedVariables Training::saved_state() const {
  return options.checkpoint.description.is_adapter ? nn::unfrozen_state(model) : model.state();
}

Workload plan_run(const Training& training, const TrainingStep& step, const Evaluator& evaluator) {
  const auto& [model, optimizer, task, data, options, thrift, layout] = training;
  const std::vector<TensorType> fields = data.train->fields();
  const int64_t samples = data.train->size();
  const int64_t steps = count_steps(samples, options);
  const int64_t batches = ceil_div(samples, batch_size_of(options));
  const int64_t epochs = ceil_div(steps, batches);

  Workload workload;
  const auto add_steps = [&](int64_t batch_size, int64_t count) {
    if (count == 0) return;
    const std::vector<ProgramInfo> programs = step.plan(fields, batch_size);
    const int64_t part = step.splits(batch_size) ? thrift.micro_batch_size
                                                 : Share(batch_size, 0, layout.column->size).count;
    workload.programs.push_back({programs.front(), count * step.passes(batch_size),
                                 total_bytes(batch_types(fields, part))});
    if (programs.size() > 1) workload.programs.push_back({programs.back(), count});
  };
  const int64_t last_batch = samples % batch_size_of(options);
  const int64_t short_steps = last_batch > 0 ? steps / batches : 0;
  add_steps(batch_size_of(options), steps - short_steps);
  add_steps(last_batch, short_steps);
  if (data.validation) {
    ProgramRuns validation = evaluator.plan(*data.validation, training.validation_batch_size());
    validation.runs *= epochs;
    workload.programs.push_back(std::move(validation));
  }
  const int64_t every = options.checkpoint.every;
  workload.bytes_saved = checkpoint_bytes(training) * (epochs + (every > 0 ? steps / every : 0));
  return workload;
}

Workload plan_run(const Training& training, const CompileOptions& compiling) {
  const TrainingStep step(training.model, training.optimizer, training.task,
                          training.step_options(compiling));
  return plan_run(training, step,
                  Evaluator(training.model, training.task, compiling, training.layout));
}

int64_t plan_memory(const Training& training, const Workload& workload, const Device& device) {
  const int64_t held = prefetch_bytes(training) + best_bytes(training);
  runtime::Team& world = training.layout.world();
  if (device.is_gpu()) return world.largest(held + bytes_of(workload, kBatchesInFlight));
  // Saving has the use of the arena's memory.
  const int64_t saving = training.options.checkpoint.folder.empty() ? 0 : gathering_bytes(training);
  return world.largest(resident_bytes() + mpi_scratch_bytes(world.size) + held +
                       bytes_of(workload, 0, saving));
}

int64_t mpi_scratch_bytes(int64_t ranks) { return ranks > 1 ? kMpiScratchBytes : 0; }

int64_t context_bytes(int64_t memory_bytes) {
  return std::min(int64_t{768} << 20, memory_bytes / 16);
}

int64_t nccl_bytes(int64_t memory_bytes) { return std::min(int64_t{256} << 20, memory_bytes / 32); }

int64_t memory_limit(const TrainOptions& options, const Device& device) {
  const ProcessGroup& group = options.parallel.group;
  int64_t free =
      device.is_gpu() ? describe(device).memory_bytes : available_memory() / group.local_size();
  if (device.kind() == Device::Kind::Cuda) {
    free -= context_bytes(free) + (group.size() > 1 ? nccl_bytes(free) : 0);
  }
  return -detail::team_of(group).largest(-std::min(options.memory.value_or(free), free));
}

int64_t room_within(int64_t limit) { return limit - limit / 100 - kUncountedBytes; }

Thrift fit_run(const Training& training, const CompileOptions& compiling, int64_t limit) {
  const Device& device = compiling.device.value();
  CompileOptions quiet = compiling;
  quiet.on_pass = nullptr;
  const auto attempt = [&](const Thrift& thrift) {
    Training changed = training;
    changed.thrift = thrift;
    const Workload workload = plan_run(changed, quiet);
    return shared(Trial{thrift, plan_memory(changed, workload, device),
                        nominal_time(workload, device.is_gpu()),
                        workload.programs.front().program.keeps_statistics,
                        bytes_of(workload, 0) - workload.programs.front().program.variable_bytes},
                  training.layout.group);
  };
  Room room{room_within(limit), training.share_size(), training.thrift.micro_batch_size};
  Trial best = fit(room, attempt);
  if (best.bytes > room.bytes && room.micro_batch_size != training.options.micro_batch_size) {
    room.micro_batch_size = training.options.micro_batch_size;
    best = fit(room, attempt);
  }
  if (best.bytes <= room.bytes) return best.thrift;

  const int64_t state = held_bytes(training.optimizer.state());
  const int64_t weights = held_bytes(training.model.state()) + best_bytes(training);
  const int64_t needed = best.bytes + limit - room.bytes;
  fail<RunError>(
      "the job needs at least {} of memory, but {} {}. The weights take {}, the optimiser {}, the "
      "activations {}, and the gradients and the runtime {}. What would help: {}{}smaller inputs, "
      "training fewer weights (--lora or --freeze), or {} ('impel plan --compare').",
      format_bytes(needed),
      limit == training.options.memory ? "the limit is" : device.name() + " has only",
      format_bytes(limit), format_bytes(weights), format_bytes(state),
      format_bytes(best.arena_bytes),
      format_bytes(std::max<int64_t>(needed - weights - state - best.arena_bytes, 0)),
      room.micro_batch_size > 1 ? "a smaller --micro-batch-size, " : "",
      best_bytes(training) > 0 ? "--keep last, " : "",
      training.layout.group.size() > 1 ? "more ranks or larger devices" : "a larger device");
}

}  // namespace impel
