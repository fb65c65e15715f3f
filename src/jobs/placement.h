// Settling where, and in what precision, a job runs.
#pragma once
#include "impel/distributed.h"
#include "jobs/choice/choice.h"

namespace impel {

/// Throws `Error` for a device that cannot be used, or a precision that does not exist or that a
/// named device lacks. It chooses nothing, so it is quick.
void check_execution(const Execution& execution);

/// Throws `Error` unless `name` is that of a `Precision`.
[[nodiscard]] Precision parse_precision(std::string_view name);

/// Settles all that `execution` leaves automatic, and tells its `on_placed`.
[[nodiscard]] Placement place(const Execution& execution, Planner plan);

/// What a run saves of its placement. The device may be gone when it is read.
struct SavedPlacement {
  std::string device;
  int threads = 0;
  Precision precision = Precision::Fp32;
  bool deterministic = false;
  int64_t micro_batch_size = 0;
  int ranks = 1;
  int tensor_parallel = 1;
  Sharding sharding = Sharding::None;
};

/// Likewise for the run in `folder` that is resumed, which keeps all that `execution` leaves
/// automatic. If it moves to a device that has no hardware for its precision, it takes that
/// device's best.
[[nodiscard]] Placement place_again(const Execution& execution, const SavedPlacement& saved,
                                    std::string_view folder);

[[nodiscard]] CompileOptions options_for(const Placement& placement, const Execution& execution);

/// For running on the device that `execution` names, or else on the thread's.
[[nodiscard]] CompileOptions resolve(const Execution& execution);
/// For going on where a job has been placed.
[[nodiscard]] Execution execution_on(const Placement& placement, Execution asked);

/// Where a job on `device` works out what is not part of its programs, such as initial weights.
/// They are then the same on every GPU, and no kernel is compiled for them.
[[nodiscard]] Device host_of(const Device& device);

}  // namespace impel
