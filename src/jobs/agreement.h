// Making sure that all the ranks have been given the same job.
#pragma once
#include <map>

#include "impel/distributed.h"
#include "impel/task.h"

namespace impel {

using Facts = std::map<std::string, std::string>;

/// Throws the same `Error` on every rank, naming the first that differs from rank 0 and in what.
/// Impel's version is always among the facts.
void agree(const ProcessGroup& group, Facts facts);

/// Of all but the group.
[[nodiscard]] Facts facts_of(const Parallelism& parallelism);
/// Ranks may differ in their GPUs and their threads, but not in the kind of device.
[[nodiscard]] Facts facts_of(const Placement& placement);

/// What this rank takes of its machine, where `execution` leaves that open: its GPU and its cores.
[[nodiscard]] Execution for_rank(Execution execution, const ProcessGroup& group);

}  // namespace impel
