#pragma once
#include "distributed/replica.h"
#include "impel/gradient.h"
#include "impel/nn/loss_scaler.h"
#include "impel/nn/optimizers.h"
#include "impel/random.h"
#include "jobs/ledger.h"

namespace impel {

struct StepOptions {
  int64_t micro_batch_size = 0;
  double clip = 0;
  uint64_t seed = 0;
  CompileOptions compile;           ///< It must name the device.
  distributed::Layout layout = {};  ///< The model must have been distributed so.
};

/// What the host learns of a step.
struct StepOutcome {
  Tally loss;          ///< Before the update.
  bool stuck = false;  ///< As `LossScaler::stuck`.
};

/// One update of a model from one batch: a single program, or else one that accumulates each
/// micro-batch and another that applies the total. Under fp16 it scales the loss.
///
/// Its random numbers depend only on the seed and on the count of steps, taken or skipped, so it
/// has no state to save but its scaler's.
///
/// Counts of samples are over all the ranks, and a rank's batch is its share as the loader gives
/// it.
class TrainingStep {
 public:
  using Reader = FunctionRef<void(const StepOutcome&)>;

  /// `task` must be complete.
  TrainingStep(nn::Module& model, nn::Optimizer& optimizer, Task task, const StepOptions& options);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  /// Compiles the programs that a batch of `samples` with these `fields` runs. If there are two,
  /// the first runs once for each micro-batch.
  [[nodiscard]] std::vector<ProgramInfo> plan(const std::vector<TensorType>& fields,
                                              int64_t samples) const;
  /// How many micro-batches each rank runs, or 1.
  [[nodiscard]] int64_t passes(int64_t samples) const;
  [[nodiscard]] bool splits(int64_t samples) const { return passes(samples) > 1; }

  /// Starts a step, without waiting for a GPU, and gives its page of the ledger.
  Tensors operator()(const Tensors& batch, int64_t samples) const;
  /// For when all the ranks' shares are alike.
  Tensors operator()(const Tensors& batch) const;
  /// Takes each step's page, and gives `reader` the outcomes that are due.
  void post(Tensors page, Reader reader);
  /// Waits for the steps so far, and gives `reader` the outcomes that are left.
  void finish(Reader reader);

  [[nodiscard]] bool scales_loss() const { return options_.compile.precision == Precision::Fp16; }
  [[nodiscard]] nn::LossScaler& scaler() { return scaler_; }
  [[nodiscard]] const nn::LossScaler& scaler() const { return scaler_; }

 private:
  [[nodiscard]] nn::Loss loss_of(const Tensors& batch, const Tensor& first_sample);
  void check_named(const Variables& used) const;
  [[nodiscard]] bool is_shared() const { return options_.layout.exchanges_gradients(); }
  [[nodiscard]] bool reduces_each_pass() const;
  [[nodiscard]] ValueAndGrad differentiate_mean(const Tensors& batch, const Tensor& first_sample);
  [[nodiscard]] Tensors update(const Tensors& grads, Tensors figures);
  [[nodiscard]] Tensors trace_whole(Tensors arguments);
  [[nodiscard]] Tensor trace_part(Tensors arguments);
  [[nodiscard]] Tensors trace_total();

  nn::Module& model_;
  nn::Optimizer& optimizer_;
  Task task_;
  StepOptions options_;
  distributed::Replica replica_;
  Variables read_;  // By the forward pass that was last traced, in order.
  Generator generator_;
  nn::LossScaler scaler_;
  nn::GradientAccumulator accumulator_;
  Variable loss_sum_;  // Over the micro-batches so far, as is the count.
  Variable loss_count_;
  Ledger ledger_;
  Compiled<Tensors> whole_;
  Compiled<Tensor> accumulate_;
  Compiled<Tensors> apply_;
};

}  // namespace impel
