// The sections of a plan's page, as HTML. One that has nothing to show is empty.
#pragma once
#include "impel/commands.h"

namespace impel::page {

[[nodiscard]] std::string memory_split(const PlanReport& report);
[[nodiscard]] std::string memory_timeline(const PlanReport& report);
[[nodiscard]] std::string time_split(const PlanReport& report);
[[nodiscard]] std::string roofline(const PlanReport& report);
[[nodiscard]] std::string scaling_curve(const PlanReport& report);
[[nodiscard]] std::string ranking_table(const PlanReport& report);

/// "NVIDIA H100 × 8".
[[nodiscard]] std::string devices_text(const Estimate& estimate);
/// "bf16, micro-batch 4, sharded optimizer".
[[nodiscard]] std::string setup_text(const Estimate& estimate);

}  // namespace impel::page
