#pragma once
#include "impel/commands.h"

namespace impel::cli {

/// The `impel train` that runs a job as it was planned, for a shell. `words` are those that
/// `impel plan` was given. It is empty unless the job trains on several ranks, and fits.
[[nodiscard]] std::string train_command(const std::vector<std::string>& words, const PlanJob& job,
                                        const PlanReport& report);

}  // namespace impel::cli
