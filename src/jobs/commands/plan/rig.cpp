#include "jobs/commands/plan/rig.h"

#include <bit>

#include "base/fail.h"
#include "base/machine.h"
#include "jobs/choice/forecast.h"
#include "jobs/energy_meter.h"
#include "jobs/run_plan.h"

namespace impel::planning {
namespace {

// What is assumed of a machine that is not here.
constexpr int kCoresForEachCard = 8;
constexpr double kCardStartup = 10;  // The driver, the libraries, and compiling the kernels.
constexpr double kCardCall = 20e-6;
constexpr double kHostLinkShare = 0.75;

// Open MPI's libraries and tables, which a plan's own process does not have.
constexpr int64_t kMpiBytes = 10 << 20;

Timer timer_of(const DeviceRates& rates, Precision precision) {
  return [=](const LaunchCost& launch) {
    const double seconds = seconds_for(launch, rates, precision);
    if (seconds <= 2 * rates.replayed_launch_seconds.value_or(rates.launch_seconds)) {
      return LaunchTime{seconds, Limit::Launches};
    }
    const bool moves = seconds <= rates.elementwise.seconds_for(static_cast<double>(launch.bytes));
    return LaunchTime{seconds, moves ? Limit::Bandwidth : Limit::Compute};
  };
}

Timer slowed(Timer timer, double factor) {
  return [alone = std::move(timer), factor](const LaunchCost& launch) {
    const auto [seconds, limit] = alone(launch);
    return LaunchTime{factor * seconds, limit};
  };
}

}  // namespace

Rig rig_of(const Card& card, const std::string& precision) {
  const Precision chosen = precision == "auto" ? card.best_precision() : parse_precision(precision);
  if (card.flops_per_second(chosen) == 0) {
    fail("{} has no {}. Its fastest precision is {}.", card.name, name_of(chosen),
         name_of(card.best_precision()));
  }
  const auto memory = static_cast<int64_t>(card.memory_gib * (1 << 30));
  // Rounded, so that cards of one class share their programs.
  const AbsentGpu target{
      card.bf16_tflops > 0 ? 80 : 70,
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(card.l2_mib * (1 << 20))))};
  return {.name = card.name,
          .title = card.title,
          .card = card,
          .compiling = {.device = Device::cpu(), .precision = chosen, .absent_gpu = target},
          .time = [=](const LaunchCost& launch) { return time_on(card, chosen, launch); },
          .links = links_of(card),
          .capacity_bytes = memory,
          .runtime_bytes = context_bytes(memory),
          .link_bytes = nccl_bytes(memory),
          .flops_per_second = card.flops_per_second(chosen),
          .bytes_per_second = 1e9 * card.bandwidth_gb_per_s,
          .upload_bytes_per_second = kHostLinkShare * 1e9 * card.host_link_gb_per_s,
          .call_seconds = kCardCall,
          .startup_seconds = kCardStartup,
          .loader_threads = kCoresForEachCard,
          .watts = card.watts};
}

Rig rig_of(const Placement& placement, const ProcessGroup& group) {
  const Device& device = placement.device;
  if (device.kind() == Device::Kind::Reference)
    fail("the reference device has no model of its time");
  const int64_t resident = resident_bytes();  // Before measuring adds to it.
  const DeviceRates rates = rates_of(device);
  const auto products = rates.products.find(placement.precision);
  const bool is_gpu = device.is_gpu();
  const int ranks = group.size();
  // Ranks that have more threads than there are cores take turns.
  const double crowding =
      is_gpu || ranks == 1
          ? 1
          : std::max(1.0, static_cast<double>(ranks) * device.threads() / usable_cores());
  return {
      .name = device.name(),
      .title = describe(device).description,
      .is_host = !is_gpu,
      .compiling = options_for(placement, {}),
      .time = is_gpu ? timer_of(rates, placement.precision) : slowed(timer_of(device), crowding),
      .links = is_gpu ? links_through_host(ranks, rates.upload.rate())
                      : links_through_memory(ranks, rates.bytes_per_second / crowding),
      .capacity_bytes = memory_limit({.parallel = {group}}, device),
      .runtime_bytes = is_gpu ? 0 : resident,
      .link_bytes = is_gpu ? 0 : kMpiBytes + mpi_scratch_bytes(ranks),
      .flops_per_second = is_gpu && products != rates.products.end() ? products->second.rate()
                                                                     : rates.flops_per_second,
      .bytes_per_second = rates.bytes_per_second,
      .upload_bytes_per_second = is_gpu ? rates.upload.rate() : 0,
      .call_seconds = rates.call_seconds,
      .startup_seconds = rates.startup_seconds + rates.convolution_startup_seconds,
      .loader_threads = is_gpu ? group.cores() : device.threads(),
      .watts = assumed_watts(device) / crowding};
}

}  // namespace impel::planning
