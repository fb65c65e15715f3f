// A device as the planner sees it, whether it is here or in the catalogue.
#pragma once
#include "impel/commands.h"
#include "jobs/commands/plan/cluster.h"

namespace impel::planning {

struct LaunchTime {
  double seconds = 0;
  Limit limit = Limit::Compute;
};

using Timer = std::function<LaunchTime(const LaunchCost&)>;

struct Rig {
  std::string name;
  std::string title;
  std::optional<Card> card;  ///< Unless it is here.
  bool is_host = false;
  CompileOptions compiling;
  Timer time;  ///< It is not for collectives and waits.
  Links links;

  int64_t capacity_bytes = 0;
  int64_t runtime_bytes = 0;
  int64_t link_bytes = 0;  ///< What it takes besides, as one of several ranks.
  double flops_per_second = 0;
  double bytes_per_second = 0;
  double upload_bytes_per_second = 0;  ///< 0 if nothing need be sent.
  double call_seconds = 0;
  double startup_seconds = 0;
  int loader_threads = 0;
  double watts = 0;
};

/// `precision` is as in `Execution`. Throws `Error` if the card lacks it.
[[nodiscard]] Rig rig_of(const Card& card, const std::string& precision);

/// Of one of `group`'s ranks. It measures the device, unless that has been done before.
[[nodiscard]] Rig rig_of(const Placement& placement, const ProcessGroup& group = {});

[[nodiscard]] LaunchTime time_on(const Card& card, Precision precision, const LaunchCost& launch);

/// From `calibrate`'s last result for this CPU, which it calls if there is none.
[[nodiscard]] Timer timer_of(const Device& cpu);

/// Times each kind of kernel on `cpu`, for a few seconds, and keeps the result in the cache.
Timer calibrate(const Device& cpu);

}  // namespace impel::planning
