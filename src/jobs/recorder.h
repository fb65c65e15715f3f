#pragma once
#include "impel/trainer.h"
#include "jobs/journal.h"
#include "jobs/running.h"

namespace impel {

/// Decides what of a run goes into its journal, and how often.
class Recorder {
 public:
  /// With an empty `folder`, it does nothing.
  Recorder(const Path& folder, const TrainPlan& plan, int64_t epochs_done,
           const nn::Optimizer& optimizer);

  void count_step(const Progress& progress, const Tally& loss, int64_t samples);
  /// Call it before a validation or a save, whose time is not that of any step.
  void end_steps(const Progress& progress);
  void count_epoch(const Progress& progress, const Epoch& epoch);
  void count_save();

 private:
  std::optional<Journal> journal_;
  const nn::Optimizer& optimizer_;
  Device device_;
  int64_t steps_each_;
  bool spares_a_run_ = false;
  // Since the last entry.
  Tally loss_;
  int64_t samples_ = 0;
  Clock::time_point since_ = Clock::now();
};

}  // namespace impel
