// What a run will ask of a device, known before it takes a step.
#pragma once
#include "impel/trainer.h"
#include "jobs/evaluator.h"
#include "jobs/fit.h"
#include "jobs/step.h"

namespace impel {

/// All that `train` was given, with the task complete.
struct Training {
  nn::Module& model;
  nn::Optimizer& optimizer;
  const Task& task;
  const Split& data;
  const TrainOptions& options;
  Thrift thrift{options.micro_batch_size};
  distributed::Layout layout = {};

  [[nodiscard]] StepOptions step_options(const CompileOptions& compiling) const;
  [[nodiscard]] int64_t validation_batch_size() const;
  /// The most samples of a batch that a rank takes.
  [[nodiscard]] int64_t share_size() const;
  /// What is saved of the model: all of it, or only an adapter.
  [[nodiscard]] nn::NamedVariables saved_state() const;
};

/// Compiles all the run's programs, so a fault in any is met before the first step.
[[nodiscard]] Workload plan_run(const Training& training, const TrainingStep& step,
                                const Evaluator& evaluator);
/// Likewise, for a run that has no programs yet.
[[nodiscard]] Workload plan_run(const Training& training, const CompileOptions& compiling);

/// Predicts `peak_bytes(device)` at the end of the run, on the rank where it is greatest.
[[nodiscard]] int64_t plan_memory(const Training& training, const Workload& workload,
                                  const Device& device);

/// What of that is the loader's, what the best epoch's weights, and what the host takes to save
/// weights that are divided.
[[nodiscard]] int64_t prefetch_bytes(const Training& run);
[[nodiscard]] int64_t best_bytes(const Training& run);
[[nodiscard]] int64_t gathering_bytes(const Training& run);

/// What MPI comes to take of a rank's host memory, once tensors are summed through it.
[[nodiscard]] int64_t mpi_scratch_bytes(int64_t ranks);

/// What CUDA and its libraries are assumed to take for themselves, of a card's `memory_bytes`.
[[nodiscard]] int64_t context_bytes(int64_t memory_bytes);
/// And NCCL's buffers, where there are several ranks.
[[nodiscard]] int64_t nccl_bytes(int64_t memory_bytes);

/// The most that a run may take on `device`, on every rank.
[[nodiscard]] int64_t memory_limit(const TrainOptions& options, const Device& device);
/// What may be planned of it. The rest is for what no plan counts, such as pages of code.
[[nodiscard]] int64_t room_within(int64_t limit);

/// For a run that does not fit in `limit` as it is: the fastest way that does. It keeps the
/// micro-batches that it has, if they can be made to fit. Throws `RunError` if nothing fits.
[[nodiscard]] Thrift fit_run(const Training& training, const CompileOptions& compiling,
                             int64_t limit);

}  // namespace impel
