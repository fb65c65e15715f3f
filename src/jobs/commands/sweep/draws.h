// Choosing the settings to try.
#pragma once
#include "impel/commands/sweep.h"

namespace impel::sweep {

/// Throws `Error` for an axis that has nothing to draw from, or that is there twice.
void check_axes(const std::vector<SweepAxis>& axes);

[[nodiscard]] std::vector<SweepAxis> usual_axes(double learning_rate, int64_t batch_size);

/// No two are alike, so there are fewer than `count` if the axes allow no more.
[[nodiscard]] std::vector<TrialSettings> draw(const std::vector<SweepAxis>& axes, int64_t count,
                                              uint64_t seed);

}  // namespace impel::sweep
