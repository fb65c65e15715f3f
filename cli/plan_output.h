#pragma once
#include "impel/plan.h"

namespace impel::cli {

/// `command`, which may be empty, is what runs the job as planned.
void print_plan(const PlanReport& report, const std::string& command, bool with_ranking);
void print_plan_json(const PlanReport& report, const std::string& command);

}  // namespace impel::cli
