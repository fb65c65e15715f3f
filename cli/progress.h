#pragma once
#include <chrono>

#include "impel/commands.h"

namespace impel::cli {

/// Tells of a training run on standard error: with a bar on a terminal, and plain lines elsewhere.
class ProgressDisplay {
 public:
  /// Sets the callbacks of `job`, which must not outlive this.
  explicit ProgressDisplay(TrainJob& job);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void finish(const TrainResult& result) const;

 private:
  using Clock = std::chrono::steady_clock;

  void start(const TrainPlan& plan);
  void step(const Progress& progress);
  void end_epoch(const Progress& progress, const Epoch& epoch);

  const TrainJob& job_;
  TrainSetup setup_;
  TrainPlan plan_;
  bool on_terminal_;
  Clock::time_point next_report_;
};

}  // namespace impel::cli
