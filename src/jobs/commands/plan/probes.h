#pragma once
#include "impel/commands.h"

namespace impel::planning {

/// Runs small training steps that have every common kind of kernel, at many sizes, and gives each
/// launch's median time. They are no real model's.
[[nodiscard]] std::vector<PlannedLaunch> time_probes(const Device& cpu);

}  // namespace impel::planning
