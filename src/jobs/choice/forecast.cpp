#include "jobs/choice/forecast.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "tensor/devices.h"

namespace impel {
namespace {

using Kind = LaunchCost::Kind;

double seconds_to_move(int64_t bytes, const Curve& curve) {
  return bytes > 0 ? curve.seconds_for(static_cast<double>(bytes)) : 0;
}

double seconds_per_run(const ProgramRuns& runs, const Candidate& candidate) {
  const DeviceRates& rates = candidate.rates;
  double launches = 0;
  for (const LaunchCost& launch : runs.program.costs) {
    launches += seconds_for(launch, rates, candidate.precision);
  }
  const double in = seconds_to_move(runs.bytes_in, rates.upload);
  const double out = seconds_to_move(runs.bytes_out, rates.download);
  if (candidate.unit.is_host()) return rates.call_seconds + launches + out;
  // Unless the host waits for a result, it sends and queues the next run during this one.
  if (runs.bytes_out == 0) return std::max(in + rates.call_seconds, launches);
  return in + std::max(rates.call_seconds, launches) + rates.wait_seconds + out;
}

// Launches of equal cost are nearly always one kernel, or one library call to tune.
double count_kernels(const Workload& work) {
  std::set<std::pair<int64_t, int64_t>> kinds;
  for (const ProgramRuns& runs : work.programs) {
    for (const LaunchCost& launch : runs.program.costs) kinds.emplace(launch.flops, launch.bytes);
  }
  return static_cast<double>(kinds.size());
}

double seconds_to_start(const Workload& work, const DeviceRates& rates) {
  const bool convolves = std::ranges::any_of(work.programs, [](const ProgramRuns& runs) {
    return std::ranges::any_of(runs.program.costs, [](const LaunchCost& launch) {
      return launch.kind == Kind::Convolution || launch.kind == Kind::Attention;
    });
  });
  return rates.startup_seconds + (convolves ? rates.convolution_startup_seconds : 0);
}

int64_t most_of(const Workload& work, int64_t ProgramInfo::* bytes) {
  int64_t most = 0;
  for (const ProgramRuns& runs : work.programs) most = std::max(most, runs.program.*bytes);
  return most;
}

}  // namespace

double seconds_for(const LaunchCost& launch, const DeviceRates& rates, Precision precision) {
  const auto flops = static_cast<double>(launch.flops);
  const auto own = rates.products.find(precision);
  const Curve& products =
      own != rates.products.end() ? own->second : rates.products.at(Precision::Fp32);
  return std::max(
      {rates.replayed_launch_seconds.value_or(rates.launch_seconds),
       rates.elementwise.seconds_for(static_cast<double>(launch.bytes)),
       launch.kind == Kind::Other ? flops / rates.flops_per_second : products.seconds_for(flops)});
}

Forecast forecast(const Candidate& candidate) {
  const auto& [unit, rates, work, precision, is_open] = candidate;
  Forecast result;
  for (const ProgramRuns& runs : work.programs) {
    result.run_seconds += static_cast<double>(runs.runs) * seconds_per_run(runs, candidate);
  }
  if (unit.is_host()) return result;
  result.setup_seconds =
      (is_open ? 0 : seconds_to_start(work, rates)) + count_kernels(work) * rates.compile_seconds +
      seconds_to_move(most_of(work, &ProgramInfo::variable_bytes), rates.upload) +
      seconds_to_move(work.bytes_saved, rates.download);
  return result;
}

int64_t bytes_of(const Workload& work) {
  return most_of(work, &ProgramInfo::variable_bytes) + most_of(work, &ProgramInfo::argument_bytes) +
         most_of(work, &ProgramInfo::arena_bytes);
}

bool needs_host(const Workload& work) {
  return std::ranges::any_of(work.programs,
                             [](const ProgramRuns& runs) { return runs.program.needs_host; });
}

std::string obstacle_to(const Candidate& candidate) {
  const Unit& unit = candidate.unit;
  if (unit.is_cpu_in_disguise()) return unit.name + " is the CPU by a slower way";
  if (!unit.is_host() && needs_host(candidate.work)) return unit.name + " cannot run a host op";
  if (candidate.precision == Precision::Tf32 &&
      !detail::has_hardware_for(unit.best_precision, Precision::Tf32)) {
    return unit.name + " has no tf32";
  }
  const int64_t bytes = bytes_of(candidate.work);
  if (bytes <= unit.memory_bytes) return "";
  return fmt::format("{} has {} of the {} needed", unit.name, format_bytes(unit.memory_bytes),
                     format_bytes(bytes));
}

Verdict fastest_of(std::span<const Candidate> candidates) {
  std::vector<std::pair<double, std::string>> times;
  std::string obstacles;
  for (const Candidate& candidate : candidates) {
    if (const std::string obstacle = obstacle_to(candidate); obstacle.empty()) {
      times.emplace_back(forecast(candidate).seconds(), candidate.unit.name);
    } else {
      obstacles += "; " + obstacle;
    }
  }
  if (times.empty()) return {candidates.front().unit.name, "no device suits the job" + obstacles};
  if (times.size() == 1) return {times[0].second, "the only choice" + obstacles};
  std::ranges::sort(times);
  return {times[0].second,
          fmt::format("the fastest, at about {} against {} on {}{}", format_seconds(times[0].first),
                      format_seconds(times[1].first), times[1].second, obstacles)};
}

std::vector<Unit> worth_comparing(std::span<const Unit> gpus) {
  std::vector<Unit> kept;
  for (const Unit& gpu : gpus) {
    if (!gpu.is_cpu && std::ranges::count(kept, gpu.model, &Unit::model) == 0) kept.push_back(gpu);
  }
  return kept;
}

}  // namespace impel
