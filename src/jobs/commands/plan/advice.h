// What a plan means, in words.
#pragma once
#include "impel/commands.h"

namespace impel::planning {

/// What would make the job of `report.estimate` fit, or go faster.
[[nodiscard]] std::vector<std::string> advise(const PlanReport& report, const PlanJob& job);

/// Which of `report.ranking` to take.
[[nodiscard]] std::string verdict_on(const PlanReport& report, const PlanJob& job);

}  // namespace impel::planning
