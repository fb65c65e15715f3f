#pragma once
#include "jobs/running.h"

namespace impel {

/// How fast a run is going, and so how long the rest will take.
class Pace {
 public:
  /// Call it after each step.
  void count_step(int64_t samples) {
    const double seconds = lap();
    // The first step also fills the weights and touches fresh memory, so the second replaces it.
    if (++calls_ == 2) steps_ = samples_ = step_seconds_ = 0;
    steps_ += 1;
    samples_ += static_cast<double>(samples);
    step_seconds_ += seconds;
  }

  /// Call it after what follows an epoch's last step: validation and a save.
  void count_epoch_end() { epoch_end_seconds_ = lap(); }

  [[nodiscard]] double samples_per_second() const {
    return step_seconds_ > 0 ? samples_ / step_seconds_ : 0;
  }

  [[nodiscard]] double seconds_for(int64_t steps, int64_t epoch_ends) const {
    const double each = steps_ > 0 ? step_seconds_ / steps_ : 0;
    return static_cast<double>(steps) * each + static_cast<double>(epoch_ends) * epoch_end_seconds_;
  }

 private:
  double lap() {
    const Clock::time_point previous = std::exchange(last_, Clock::now());
    return std::chrono::duration<double>(last_ - previous).count();
  }

  Clock::time_point last_ = Clock::now();
  int64_t calls_ = 0;
  double steps_ = 0;
  double samples_ = 0;
  double step_seconds_ = 0;
  double epoch_end_seconds_ = 0;
};

}  // namespace impel
