#pragma once
#include <functional>

#include "impel/tensor.h"

namespace impel::nn {

/// From the number of updates made so far, an i64 scalar, to the share of an optimiser's learning
/// rate that the next one uses, an f32 scalar.
///
/// It is written in ops, so it runs within a compiled step and has no state to save. Those below
/// stay at their last value once their steps are over.
using Schedule = std::function<Tensor(const Tensor& step)>;

[[nodiscard]] Schedule constant_schedule();

/// Rises in a line from 0 to 1 over `steps`, and then starts `after`, as in transformers.
[[nodiscard]] Schedule warmup_schedule(int64_t steps, Schedule after = constant_schedule());

/// Goes in a line from 1 to `end` over `steps`: PyTorch's `LinearLR`.
[[nodiscard]] Schedule linear_schedule(int64_t steps, double end = 0);

/// Goes in half a cosine from 1 to `end` over `steps`: PyTorch's `CosineAnnealingLR`.
[[nodiscard]] Schedule cosine_schedule(int64_t steps, double end = 0);

struct OneCycleOptions {
  double rise = 0.3;          ///< The share of the steps spent rising.
  double start = 1.0 / 25;    ///< The first step's share of the peak.
  double end = 1.0 / 250000;  ///< The last step's.
};

/// Rises to 1 and falls again, each in half a cosine: PyTorch's `OneCycleLR`, with the optimiser's
/// learning rate as the peak and `cycle_momentum` off.
[[nodiscard]] Schedule one_cycle_schedule(int64_t steps, const OneCycleOptions& options = {});

}  // namespace impel::nn
