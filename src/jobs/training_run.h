#pragma once
#include <algorithm>
#include <unordered_map>

#include "impel/loader.h"
#include "jobs/energy_meter.h"
#include "jobs/pace.h"
#include "jobs/recorder.h"
#include "jobs/run_folder.h"
#include "jobs/run_plan.h"
#include "jobs/settings.h"

namespace impel {

/// The loop of `train`: steps, validation and checkpoints, once all else is settled.
class TrainingRun {
 public:
  TrainingRun(const Training& training, const Placement& placement, Settings settings,
              RunFolder* folder);

  void restore(RunState saved);
  /// Compiles the run's programs, and says whether they keep within `limit`.
  [[nodiscard]] bool plan(int64_t limit);
  [[nodiscard]] TrainResult run();

 private:
  [[nodiscard]] int64_t epochs_done() const { return std::ssize(at_.history); }
  [[nodiscard]] int64_t epoch_end(int64_t epoch) const {
    return std::min(plan_.steps, epoch * loader_.batches());
  }
  /// Of a step of the present epoch.
  [[nodiscard]] int64_t samples_in(int64_t step) const {
    const int64_t taken = (step - 1 - epoch_end(epochs_done())) * plan_.batch_size;
    return std::min(plan_.batch_size, data_.train->size() - taken);
  }
  [[nodiscard]] bool out_of_patience() const {
    return options_.patience > 0 && epochs_done() - at_.best_epoch >= options_.patience;
  }
  [[nodiscard]] bool cancelled() const {
    return layout_.group.any(options_.cancelled && options_.cancelled());
  }
  [[nodiscard]] nn::NamedVariables held_state() const {
    return distributed::held(training_.saved_state());
  }

  [[nodiscard]] bool take_steps();
  void take_step(int64_t samples);
  void hear(const StepOutcome& outcome);
  void catch_up();
  [[nodiscard]] bool end_epoch();
  void note_if_best();
  [[nodiscard]] Progress progress(int64_t epoch, double loss) const;
  [[noreturn]] void diverge(std::string_view what) const;
  void check_finite() const;
  void share_statistics();
  void save();
  void save_model();
  [[nodiscard]] TrainResult result(Ending ending) const;

  const Training& training_;
  nn::Module& model_;
  nn::Optimizer& optimizer_;
  const Split& data_;
  const TrainOptions& options_;
  const distributed::Layout& layout_;
  RunFolder* folder_;
  Monitor monitor_;
  Loader loader_;
  TrainingStep step_;
  Evaluator evaluator_;
  TrainPlan plan_;
  Settings settings_;
  Position at_;            // Counts the steps that have been heard of, which a GPU may be ahead of.
  nn::NamedTensors best_;  // What this rank holds of the best epoch's weights.
  Pace pace_;
  std::optional<Recorder> recorder_;
  EnergyMeter energy_{plan_.placement.device};
  std::unordered_map<const void*, uint64_t> first_versions_;
  int64_t saved_step_ = 0;
  int64_t saved_best_epoch_ = 0;  // Whose weights the folder's model has, if those of a best epoch.
};

}  // namespace impel
