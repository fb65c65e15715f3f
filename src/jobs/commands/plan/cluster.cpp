#include "jobs/commands/plan/cluster.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "ir/op_record.h"

namespace impel::planning {
namespace {

constexpr double kLinkShare = 0.75;
// For each doubling of the cards in a machine, and of the machines.
constexpr double kPeerLatency = 5e-6;
constexpr double kNetworkLatency = 20e-6;
// The collectives' kernels take multiprocessors and bandwidth from the work that they overlap.
constexpr double kHiddenShare = 0.7;
// All wait for the slowest, who is later by this share for each doubling of their number.
constexpr double kStraggling = 0.02;

// An all-gather or a reduce-scatter among `ranks` that are `stride` apart. The traffic within
// machines and between them is pipelined.
double gather_seconds(const Links& links, double bytes, double ranks, double stride) {
  const double near = std::clamp(std::floor(links.per_machine / stride), 1.0, ranks);
  const double machines = std::ceil(ranks / near);
  const double network = links.network_bytes_per_second / std::min(stride, links.per_machine);
  const double moving = std::max((1 - 1 / near) / links.peer_bytes_per_second,
                                 machines > 1 ? (1 - 1 / machines) / network : 0);
  return bytes * moving + kPeerLatency * std::log2(near) + kNetworkLatency * std::log2(machines);
}

double flight_seconds(const Links& links, const Spread& spread, const LaunchCost& collective) {
  const bool is_all_reduce = collective.op == name_of(ir::Exchange::AllReduce);
  // A row and a column may be of one size. Then the row's are the sums within the layers.
  const bool is_in_layer = is_all_reduce && collective.phase != LaunchCost::Phase::Update;
  const bool is_in_column = collective.count == spread.replicas &&
                            (collective.count != spread.tensor_parallel || !is_in_layer);
  const auto stride = static_cast<double>(is_in_column ? spread.tensor_parallel : 1);
  const auto ranks = static_cast<double>(collective.count);
  // Its bytes are those of both its sides. An all-reduce is a reduce-scatter and an all-gather.
  const auto bytes = static_cast<double>(collective.bytes);
  return is_all_reduce ? 2 * gather_seconds(links, bytes / 2, ranks, stride)
                       : gather_seconds(links, bytes * ranks / (ranks + 1), ranks, stride);
}

}  // namespace

Links links_of(const Card& card) {
  return {card.per_machine, kLinkShare * 1e9 * card.peer_link_gb_per_s,
          kLinkShare * 1e9 * card.network_gb_per_s, kHiddenShare};
}

Links links_through_host(int ranks, double upload_bytes_per_second) {
  return {static_cast<double>(ranks), upload_bytes_per_second, 0, kHiddenShare};
}

// Each byte is copied into shared memory and out again, by the cores that would be computing.
Links links_through_memory(int ranks, double bytes_per_second) {
  constexpr double kReadsAndWrites = 4;
  return {static_cast<double>(ranks), bytes_per_second / kReadsAndWrites, 0, 0};
}

// As in the engine, collectives take the link in turn, and each wait is for the oldest.
void time_collectives(const Links& links, const Spread& spread, std::span<PlannedLaunch> launches) {
  std::queue<double> arrivals;
  double now = 0;
  double link_free = 0;
  for (auto& [cost, seconds] : launches) {
    if (cost.kind == LaunchCost::Kind::Collective) {
      const double flight = flight_seconds(links, spread, cost);
      link_free = std::max(link_free, now) + flight;
      arrivals.push(link_free);
      seconds = (1 - links.hidden_share) * flight;
    } else if (cost.kind == LaunchCost::Kind::Wait) {
      seconds = std::max(arrivals.front() - now, 0.0);
      arrivals.pop();
    }
    now += seconds;
  }
}

double straggling_seconds(int64_t replicas, double passes, double pass_seconds) {
  return kStraggling * std::log2(static_cast<double>(replicas)) * pass_seconds * std::sqrt(passes);
}

}  // namespace impel::planning
