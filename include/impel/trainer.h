// The trainer. docs/training.md is its guide.
#pragma once
#include <filesystem>
#include <optional>

#include "impel/checkpoint.h"
#include "impel/device.h"
#include "impel/distributed.h"
#include "impel/evaluate.h"
#include "impel/nn/optimizers.h"

namespace impel {

/// What a run knows once it has passed every check and is about to take its first step.
struct TrainPlan {
  Placement placement;
  int64_t epochs = 0;
  int64_t steps = 0;
  int64_t batch_size = 0;
  int64_t steps_done = 0;     ///< By the run that is resumed.
  int64_t planned_bytes = 0;  ///< Predicts `TrainResult::peak_bytes`.
  int64_t memory_limit = 0;   ///< `TrainOptions::memory`, or what was free if that is less.
  // How the run keeps within that.
  int64_t micro_batch_size = 0;  ///< 0 if batches are not split.
  Recompute recompute = Recompute::None;
  bool splits_statistics = false;  ///< Whether batch norm sees only a micro-batch at a time.
  int ranks = 1;  ///< With several, the bytes are those of the rank that takes the most.
  int tensor_parallel = 1;
  Sharding sharding = Sharding::None;
  std::string monitor;  ///< What makes an epoch the best: "loss", or a metric's name.
  bool higher_is_better = false;
};

struct Progress {
  int64_t epoch = 0;  ///< From 1.
  int64_t step = 0;   ///< Steps taken, over all epochs.
  double loss = 0;    ///< The mean so far in this epoch.
  double samples_per_second = 0;
  double seconds_left = 0;
};

struct Epoch {
  double train_loss = 0;
  std::optional<Evaluation> validation;

  bool operator==(const Epoch&) const = default;
};

struct CheckpointOptions {
  /// Where the model, the state to resume from, metrics.jsonl and TensorBoard's events are saved.
  /// If empty, nothing is.
  std::filesystem::path folder;
  /// Saves after this many steps too, as well as after each epoch and when cancelled.
  int64_t every = 0;
  /// Goes on from the folder's last checkpoint, or from the start if it has none yet.
  bool resume = false;
  /// Allows a folder that is not empty. What it holds is replaced only by the first checkpoint.
  bool overwrite = false;
  /// What is saved beside the weights. Its own `weights` are not used.
  SavedModel description;
  /// Anything else that a resumed run must agree on, by name, such as the choice of loss.
  std::map<std::string, std::string> settings;
};

struct TrainOptions {
  /// The run ends at whichever of these comes first. With neither, it takes one epoch.
  std::optional<int64_t> epochs;
  std::optional<int64_t> steps;
  std::optional<int64_t> batch_size;  ///< Over all the ranks. By default `kDefaultBatchSize`.
  /// If not 0, the most samples that a rank runs at once. The update is still that of the whole
  /// batch, unless the model has batch norm.
  int64_t micro_batch_size = 0;
  /// The most bytes to take on the device; by default, what is free. To keep within it, the run
  /// takes the least sharding that will do, and failing that the fastest mix of recomputation and,
  /// unless their size is given, micro-batches.
  std::optional<int64_t> memory;
  /// Of shuffling and dropout. The initial weights come from `manual_seed`.
  uint64_t seed = 0;
  /// If given and not 0, the limit on the gradients' global norm.
  std::optional<double> clip;

  /// What makes an epoch the best: "loss" or a metric's name, on the validation data. By default
  /// the first metric, or the loss if there is none.
  std::string monitor;
  /// If not 0, the run stops after this many epochs in a row that are no better than the best.
  int64_t patience = 0;
  /// Whether the model ends with, and is saved with, the weights of the best epoch or the last.
  bool keep_best = true;

  CheckpointOptions checkpoint;
  Execution execution;
  /// To train on all the ranks that mpirun or srun started: `{ProcessGroup::world()}`. Each calls
  /// `train` with the same data and options, and gets the same callbacks and result.
  Parallelism parallel;

  // These are called on the thread that trains.
  std::function<void(const TrainPlan&)> on_start;
  /// Called for every step, in order: at once on the CPU. A GPU is not kept waiting, so there the
  /// calls come in bursts, up to 128 steps late, but always before a validation or a checkpoint.
  std::function<void(const Progress&)> on_step;
  /// Called before the epoch's checkpoint, which so includes any change to the learning rate.
  std::function<void(const Progress&, const Epoch&)> on_epoch;
  /// Asked before each batch. Once it returns true, the run saves a checkpoint and ends.
  std::function<bool()> cancelled;
};

/// A loss or a weight is no longer finite.
class Diverged : public RunError {
 public:
  using RunError::RunError;
};

enum class Ending : uint8_t { Finished, StoppedEarly, Cancelled };

struct TrainResult {
  Ending ending = Ending::Finished;
  TrainPlan plan;
  int64_t steps = 0;           ///< Those before resuming included, as in `history`.
  double train_loss = 0;       ///< The mean over the last epoch, or as much of it as was run.
  std::vector<Epoch> history;  ///< The epochs that were completed.
  int64_t best_epoch = 0;      ///< From 1, or 0 if none was validated.
  /// Of the weights that were kept, if they were validated.
  std::optional<Evaluation> validation;
  double seconds = 0;
  /// The share of the training steps' time, from 0 to 1, that was spent waiting for batches.
  double data_wait_share = 0;
  int64_t peak_bytes = 0;  ///< As `peak_bytes(plan.placement.device)` gives it.
  Energy energy;           ///< Of the steps and the validation.
  /// Under fp16: how many of `steps` overflowed and so changed nothing, and the last loss scale.
  int64_t skipped_steps = 0;
  std::optional<double> loss_scale;
};

/// How many steps a run over `samples` takes, which is what a schedule needs to know.
[[nodiscard]] int64_t count_steps(int64_t samples, const TrainOptions& options);

/// Trains `model` on `data.train`, and after each epoch evaluates it on `data.validation`, unless
/// that is null. Forward, backward and the update run as one compiled program.
///
/// A run that is resumed, from whatever step, ends with the same bits as one that was never broken,
/// unless it is moved to another device or precision. On a GPU that takes `deterministic`.
/// Weights that the run divides among ranks stay so, and reading one then involves them all.
/// Throws `Error`, having written nothing, for a folder that is in use or not empty, and for
/// resuming with other data or settings. Throws `RunError` if it cannot be made to fit or a save
/// fails, and `Diverged` if the loss or a weight is not finite, or under fp16 a gradient at any
/// loss scale; the last checkpoint is then whole, but `model` may be spoilt.
TrainResult train(nn::Module& model, nn::Optimizer& optimizer, const Task& task, const Split& data,
                  const TrainOptions& options = {});

}  // namespace impel
