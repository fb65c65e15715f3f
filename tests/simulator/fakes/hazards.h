// Finds work that shares bytes with a collective and that no event orders before or after it. It
// does not depend on which of the two happens to run first.
#pragma once
#include <span>

#include "base/function_ref.h"

namespace impel::simulator {

struct Access {
  Access(const void* address, long long bytes, bool writes)
      : begin(static_cast<const char*>(address)), end(begin + bytes), written(writes) {}

  [[nodiscard]] bool conflicts_with(const Access& other) const {
    return (written || other.written) && begin < other.end && other.begin < end;
  }

  const char* begin;
  const char* end;
  bool written;
};

/// Calls `run`, and refuses if `accesses`, or any that `note_access` is told of meanwhile, conflict
/// with those of the collectives `beside` it.
void run_beside(std::span<const Access> beside, std::span<const Access> accesses,
                FunctionRef<void()> run);

/// For kernels, whose accesses are known only as they run.
void note_access(const void* address, long long bytes, bool written);

}  // namespace impel::simulator
