#pragma once
#include <nlohmann/json_fwd.hpp>

#include "impel/commands.h"

namespace impel::cli {

/// `command`, which may be empty, is what runs the job as planned.
void print_plan(const PlanReport& report, const std::string& command, bool with_ranking);
[[nodiscard]] nlohmann::ordered_json json_of(const PlanReport& report, const std::string& command);

}  // namespace impel::cli
