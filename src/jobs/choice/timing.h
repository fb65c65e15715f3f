// Timing work that a GPU does behind the host's back.
#pragma once
#include <vector>

#include "base/function_ref.h"
#include "impel/device.h"

namespace impel {

/// Calls that were queued back to back, and then waited for.
struct Round {
  int64_t calls = 0;
  double seconds_each = 0;
};

[[nodiscard]] Round time_round(const Device& device, FunctionRef<void()> call, int64_t calls = 1);

/// Rounds that take about `seconds` in all, each long enough that its one wait does not count.
/// A call that takes longer than that is made once.
[[nodiscard]] std::vector<Round> time_rounds(const Device& device, FunctionRef<void()> call,
                                             double seconds);

[[nodiscard]] double median_seconds(std::vector<Round> rounds);

}  // namespace impel
