#pragma once
#include "impel/nn/optimizers.h"
#include "impel/random.h"
#include "jobs/running.h"

namespace impel {

struct StepOptions {
  int64_t micro_batch_size = 0;
  double clip = 0;
  uint64_t seed = 0;
  CompileOptions compile;
};

/// One update of a model from one batch: a single program, or else one that accumulates each
/// micro-batch and another that applies the total.
///
/// Its random numbers depend only on the seed and on the optimiser's count of steps, so it has no
/// state to save.
class TrainingStep {
 public:
  /// `task` must be complete.
  TrainingStep(nn::Module& model, nn::Optimizer& optimizer, Task task, const StepOptions& options);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  /// Compiles the programs that a batch of `samples` with these `fields` runs.
  [[nodiscard]] std::vector<ProgramInfo> plan(const std::vector<TensorType>& fields,
                                              int64_t samples) const;

  /// Gives the batch's loss before the update.
  Tally operator()(const Tensors& batch) const;

 private:
  [[nodiscard]] bool splits(int64_t samples) const;
  [[nodiscard]] nn::Loss loss_of(const Tensors& batch, const Tensor& first_sample);
  void check_named(const Variables& used) const;
  void update(const Tensors& grads);
  [[nodiscard]] Tensors trace_whole(const Tensors& batch);
  [[nodiscard]] Tensors trace_part(Tensors arguments);

  nn::Module& model_;
  nn::Optimizer& optimizer_;
  Task task_;
  StepOptions options_;
  Generator generator_;
  nn::GradientAccumulator accumulator_;
  Compiled<Tensors> whole_;
  Compiled<Tensors> accumulate_;
  Compiled<void> apply_;
};

}  // namespace impel
