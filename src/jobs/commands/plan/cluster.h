// The time that ranks spend talking to one another.
#pragma once
#include <span>

#include "impel/commands.h"
#include "jobs/commands/plan/catalogue.h"

namespace impel::planning {

/// `replicas` copies of the model, each split over `tensor_parallel` neighbouring ranks.
struct Spread {
  int64_t replicas = 1;
  int64_t tensor_parallel = 1;
  Sharding sharding = Sharding::None;

  [[nodiscard]] int64_t ranks() const { return replicas * tensor_parallel; }
  bool operator==(const Spread&) const = default;
};

/// What joins the ranks. Rates are one way, and what a collective reaches.
struct Links {
  double per_machine = 1;  ///< Ranks.
  double peer_bytes_per_second = 0;
  double network_bytes_per_second = 0;  ///< Of a whole machine.
  double hidden_share = 0;  ///< Of a collective's time, what the work beside it is spared.
};

[[nodiscard]] Links links_of(const Card& card);
/// For ranks on this machine's GPUs, which are taken to talk no faster than they do to the host.
[[nodiscard]] Links links_through_host(int ranks, double upload_bytes_per_second);
/// For ranks on this machine's CPU, each of which reads and writes memory at that rate.
[[nodiscard]] Links links_through_memory(int ranks, double bytes_per_second);

[[nodiscard]] inline bool communicates(const LaunchCost& launch) {
  return launch.kind == LaunchCost::Kind::Collective || launch.kind == LaunchCost::Kind::Wait;
}

/// Given the times of a program's other launches, sets those of its collectives and waits.
void time_collectives(const Links& links, const Spread& spread, std::span<PlannedLaunch> launches);

/// What waiting for the slowest of the `replicas` adds to a step of that many passes.
[[nodiscard]] double straggling_seconds(int64_t replicas, double passes, double pass_seconds);

}  // namespace impel::planning
