#include "impel/nn/schedules.h"

#include <numbers>

#include "impel/ops.h"
#include "nn/checks.h"

namespace impel::nn {
namespace {

// Goes from 1 at `first` to 0 at `last`, and stays there.
Tensor share_left(const Tensor& step, double first, double last) {
  if (last <= first) return zeros({});
  return clamp((last - cast(step, DType::F32)) / (last - first), 0, 1);
}

// Half a cosine from 0 to 1. As a squared sine it stays accurate near 0, where 1 - cos cancels.
Tensor ease(const Tensor& share) { return square(sin(share * (std::numbers::pi / 2))); }

Tensor between(double low, const Tensor& share) { return low + (1 - low) * share; }

}  // namespace

Schedule constant_schedule() {
  return [](const Tensor& /*step*/) { return ones({}); };
}

Schedule warmup_schedule(int64_t steps, Schedule after) {
  if (steps < 0) fail("warmup_schedule: the number of steps must be at least 0, not {}.", steps);
  if (!after) after = constant_schedule();
  if (steps == 0) return after;
  return [steps, after = std::move(after)](const Tensor& step) {
    return where(step < steps, step / steps, after(maximum(step - steps, 0)));
  };
}

Schedule linear_schedule(int64_t steps, double end) {
  check_size("linear_schedule", "the number of steps", steps);
  check_not_negative("linear_schedule", "the end", end);
  return [last = static_cast<double>(steps), end](const Tensor& step) {
    return between(end, share_left(step, 0, last));
  };
}

Schedule cosine_schedule(int64_t steps, double end) {
  check_size("cosine_schedule", "the number of steps", steps);
  check_not_negative("cosine_schedule", "the end", end);
  return [last = static_cast<double>(steps), end](const Tensor& step) {
    return between(end, ease(share_left(step, 0, last)));
  };
}

Schedule one_cycle_schedule(int64_t steps, const OneCycleOptions& options) {
  check_size("one_cycle_schedule", "the number of steps", steps);
  check_share("one_cycle_schedule", "the rise", options.rise);
  check_not_negative("one_cycle_schedule", "the start", options.start);
  check_not_negative("one_cycle_schedule", "the end", options.end);
  const double peak = options.rise * static_cast<double>(steps) - 1;
  const auto last = static_cast<double>(steps - 1);
  return [=](const Tensor& step) {
    const Tensor rising = between(options.start, ease(1 - share_left(step, 0, peak)));
    const Tensor falling = between(options.end, ease(share_left(step, peak, last)));
    return where(cast(step, DType::F32) <= peak, rising, falling);
  };
}

}  // namespace impel::nn
