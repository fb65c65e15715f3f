#include "impel/commands/profile.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "base/format.h"
#include "jobs/commands/plan/rig.h"
#include "jobs/running.h"

namespace impel {
namespace {

// About 30 MB of trace.
constexpr size_t kMostEvents = 200'000;

// Nothing in it needs escaping.
std::string kernel_name(const LaunchCost& launch) {
  if (launch.kind == LaunchCost::Kind::Wait) return "wait for other ranks";
  if (launch.kind == LaunchCost::Kind::Other || launch.kind == LaunchCost::Kind::Collective) {
    return fmt::format("{} of {}", launch.op, launch.rows);
  }
  return fmt::format("{} {}{} x {} x {}", launch.op,
                     launch.count > 1 ? fmt::format("{} of ", launch.count) : "", launch.rows,
                     launch.depth, launch.columns);
}

// Times are in nanoseconds.
std::string event(const LaunchCost& cost, int track, std::string_view category, int64_t start,
                  int64_t length) {
  return fmt::format(
      ",\n"
      R"({{"ph":"X","pid":1,"tid":{},"name":"{}","cat":"{}","ts":{}.{:03},"dur":{}.{:03},)"
      R"("args":{{"flops":{},"bytes":{}}}}})",
      track, kernel_name(cost), category, start / 1000, start % 1000, length / 1000, length % 1000,
      cost.flops, cost.bytes);
}

}  // namespace

void Profile::record(const ProgramInfo& program, std::span<const double> seconds) {
  const std::array key{program.launches, program.flops, program.bytes_moved};
  auto known = std::ranges::find(programs_, key, &Program::key);
  if (known == programs_.end()) known = programs_.insert(known, {key, program.costs});
  // A first run also meets fresh memory, so it stands only until there is a second.
  if (++known->runs <= 2) known->seconds.assign(seconds.size(), 0);
  std::ranges::transform(known->seconds, seconds, known->seconds.begin(), std::plus{});

  if (events_ + seconds.size() > kMostEvents) return;
  events_ += seconds.size();
  const double start =
      seconds_since(start_) - std::reduce(seconds.begin(), seconds.begin() + program.launches);
  runs_.push_back(
      {static_cast<size_t>(known - programs_.begin()), start, {seconds.begin(), seconds.end()}});
}

void Profile::save(const std::filesystem::path& file) const {
  constexpr std::array kPhases{"forward", "backward", "update"};
  std::string text =
      R"({"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"impel"}})";
  // In whole nanoseconds, so that rounding cannot make neighbours overlap.
  int64_t now = 0;
  int64_t link_free = 0;
  for (const auto& [program, start, seconds] : runs_) {
    now = std::max(now, static_cast<int64_t>(1e9 * start));
    const std::vector<LaunchCost>& costs = programs_[program].costs;
    auto flight = seconds.begin() + std::ssize(costs);
    for (size_t i = 0; i < costs.size(); ++i) {
      const auto length = static_cast<int64_t>(1e9 * seconds[i]);
      text += event(costs[i], 1, kPhases.at(static_cast<size_t>(costs[i].phase)), now, length);
      if (costs[i].kind == LaunchCost::Kind::Collective) {
        // Those that are under way together are shown one after another, as the link takes them.
        const int64_t begin = std::max(now, link_free);
        link_free = std::max(begin, now + static_cast<int64_t>(1e9 * *flight++));
        text += event(costs[i], 2, "communication", begin, link_free - begin);
      }
      now += length;
    }
  }
  write_file(file, text + "]}\n");
}

std::vector<KernelTime> Profile::kernels(const Placement& placement) const {
  const planning::Timer time = planning::rig_of(placement).time;
  std::map<std::string, KernelTime> by_name;
  const bool some_repeat =
      std::ranges::any_of(programs_, [](const Program& each) { return each.runs > 1; });
  for (const Program& program : programs_) {
    const int64_t runs = program.runs - (some_repeat ? 1 : 0);
    if (runs == 0) continue;
    for (size_t i = 0; i < program.costs.size(); ++i) {
      const std::string name = kernel_name(program.costs[i]);
      KernelTime& kernel = by_name.try_emplace(name, KernelTime{name}).first->second;
      kernel.launches += runs;
      kernel.seconds += program.seconds[i];
      if (planning::communicates(program.costs[i])) continue;
      kernel.predicted_seconds += static_cast<double>(runs) * time(program.costs[i]).seconds;
    }
  }
  std::vector<KernelTime> kernels;
  kernels.reserve(by_name.size());
  for (auto& [name, kernel] : by_name) kernels.push_back(std::move(kernel));
  std::ranges::stable_sort(kernels, std::greater{}, &KernelTime::seconds);
  return kernels;
}

}  // namespace impel
