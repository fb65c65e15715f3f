#include "jobs/recorder.h"

#include <algorithm>

#include "impel/ops.h"

namespace impel {
namespace {

// A run of any length has about so many entries, unless they would lie over 100 steps apart.
constexpr int64_t kUsualEntries = 200;
constexpr int64_t kMostStepsEach = 100;

}  // namespace

Recorder::Recorder(const Path& folder, const TrainPlan& plan, int64_t epochs_done,
                   const nn::Optimizer& optimizer)
    : optimizer_(optimizer),
      device_(plan.placement.device),
      steps_each_(std::clamp<int64_t>(plan.steps / kUsualEntries, 1, kMostStepsEach)) {
  if (folder.empty()) return;
  journal_.emplace(folder, plan.steps_done, epochs_done);
  // A run that is being replaced keeps its figures for as long as its checkpoint.
  spares_a_run_ = plan.steps_done == 0 && holds_checkpoint(folder);
}

void Recorder::count_step(const Progress& progress, const Tally& loss, int64_t samples) {
  loss_.add(loss);
  samples_ += samples;
  if (progress.step % steps_each_ == 0) end_steps(progress);
}

void Recorder::end_steps(const Progress& progress) {
  if (!journal_ || samples_ == 0) return;
  if (!spares_a_run_) journal_->open();
  // A GPU's steps are heard of in bursts, so the time between two says nothing.
  const double pace = device_.is_gpu() ? progress.samples_per_second
                                       : static_cast<double>(samples_) / seconds_since(since_);
  journal_->add(progress.step, progress.epoch,
                {{"loss", loss_.mean()},
                 {"learning_rate", optimizer_.learning_rate(scalar(progress.step - 1)).item()},
                 {"samples_per_second", pace},
                 {"peak_bytes", peak_bytes(device_)}});
  loss_ = {};
  samples_ = 0;
  since_ = Clock::now();
}

void Recorder::count_epoch(const Progress& progress, const Epoch& epoch) {
  if (!journal_) return;
  std::map<std::string, double> figures{{"train_loss", epoch.train_loss}};
  if (epoch.validation) {
    figures["val_loss"] = epoch.validation->loss;
    for (const auto& [name, value] : epoch.validation->metrics) figures["val_" + name] = value;
  }
  journal_->add(progress.step, progress.epoch, std::move(figures));
}

void Recorder::count_save() {
  if (journal_) journal_->open();
  since_ = Clock::now();
}

}  // namespace impel
