#pragma once
#include <cstdint>

#include "base/function_ref.h"

namespace impel {

/// The half-open range [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
};

class Team;

/// One thread's place among those that run a `parallel` body.
struct Worker {
  int index = 0;
  int count = 1;
  Team* team = nullptr;

  /// This worker's part of [0, `items`). The parts are in order and differ in size by at most one.
  [[nodiscard]] Range share(int64_t items) const {
    return {items * index / count, items * (index + 1) / count};
  }

  /// Visits this worker's `share` of the tasks in order, and then takes over the last of any other
  /// worker's that are not begun, since cores are seldom equally fast. At most once in a body.
  void for_tasks(int64_t tasks, FunctionRef<void(int64_t task)> visit) const;

  /// Waits until every worker has arrived.
  void barrier() const;
};

/// Runs `body` once on each of at most `threads` threads, of which the caller is the first. It must
/// not throw. Each calling thread has helpers of its own, which last as long as it does.
void parallel(int threads, FunctionRef<void(Worker)> body);

}  // namespace impel
