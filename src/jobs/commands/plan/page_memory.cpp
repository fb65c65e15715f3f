// What a device's memory holds, and when.
#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"
#include "jobs/commands/page/parts.h"
#include "jobs/commands/page/plot.h"
#include "jobs/commands/plan/page.h"

namespace impel::page {
namespace {

// Indexed by `LaunchCost::Phase`.
constexpr std::array kPhaseNames{"forward", "backward", "update"};
constexpr std::array kPhaseStyles{"blue", "orange", "green"};

// The timeline has this many columns, however many launches there are.
constexpr size_t kTimeColumns = 480;

struct TimeColumn {
  int64_t live_bytes = 0;  // The most of any launch that touches it, so that no peak is lost.
  std::array<double, kPhaseNames.size()> share_by_phase{};

  [[nodiscard]] size_t phase() const {
    return static_cast<size_t>(std::ranges::max_element(share_by_phase) - share_by_phase.begin());
  }
};

double left_of_column(size_t column) { return static_cast<double>(column) / kTimeColumns; }

std::vector<TimeColumn> time_columns(const std::vector<PlannedLaunch>& launches, double seconds) {
  std::vector<TimeColumn> columns(kTimeColumns);
  const auto column_at = [](double place) {
    return std::min(static_cast<size_t>(place * kTimeColumns), kTimeColumns - 1);
  };
  double elapsed = 0;
  for (const PlannedLaunch& launch : launches) {
    const double start = fraction(elapsed, seconds);
    elapsed += drawable(launch.seconds);
    const double end = fraction(elapsed, seconds);
    for (size_t i = column_at(start); i <= column_at(end); ++i) {
      columns[i].live_bytes = std::max(columns[i].live_bytes, launch.cost.live_bytes);
      columns[i].share_by_phase.at(static_cast<size_t>(launch.cost.phase)) +=
          std::min(end, left_of_column(i + 1)) - std::max(start, left_of_column(i));
    }
  }
  return columns;
}

// Steps that rise from `fixed` in the phase's columns. It is empty if the phase has none.
std::vector<Spot> phase_outline(const std::vector<TimeColumn>& columns, size_t phase, double fixed,
                                double top) {
  std::vector<Spot> outline;
  int64_t level = 0;
  for (size_t i = 0; i <= columns.size(); ++i) {
    const int64_t next =
        i < columns.size() && columns[i].phase() == phase ? columns[i].live_bytes : 0;
    if (next == level) continue;
    for (const int64_t live : {level, next}) {
      outline.push_back({left_of_column(i), (fixed + static_cast<double>(live)) / top});
    }
    level = next;
  }
  return outline;
}

// Gives the bytes at the top of the axis.
double draw_bytes_axis(Plot& plot, double most) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  double unit_bytes = 1;
  for (; most >= 1024 * unit_bytes && unit + 1 < kUnits.size(); ++unit) unit_bytes *= 1024;
  const std::vector<double> values = round_values(most / unit_bytes);
  std::vector<Tick> ticks;
  ticks.reserve(values.size());
  for (const double value : values) ticks.push_back({value / values.back(), figure(value), ""});
  plot.y_axis(kUnits.at(unit), ticks);
  return values.back() * unit_bytes;
}

void draw_time_axis(Plot& plot, double seconds) {
  const bool brief = seconds < 1;
  std::vector<Tick> ticks;
  for (const double value : round_values(seconds)) {
    if (value <= seconds) ticks.push_back({value / seconds, figure(value * (brief ? 1e3 : 1)), ""});
  }
  plot.x_axis(brief ? "milliseconds" : "seconds", ticks);
}

}  // namespace

std::string memory_split(const PlanReport& report) {
  const MemoryPlan& memory = report.estimate.memory;
  const int64_t total = memory.total();
  const int64_t capacity = report.estimate.capacity_bytes;
  if (total <= 0) return "";
  const auto slice = [](const char* style, const char* name, int64_t bytes) {
    return Slice{style, name, static_cast<double>(bytes), format_bytes(bytes)};
  };
  const std::array slices{slice("blue", "Weights", memory.weights),
                          slice("orange", "Gradients", memory.gradients),
                          slice("green", "Optimizer", memory.optimizer),
                          slice("pink", "Activations", memory.activations),
                          slice("sky", "Workspace", memory.workspace),
                          slice("grey", "Runtime", memory.runtime)};
  std::string lead = fmt::format("It takes <b>{}</b>", format_bytes(total));
  if (capacity > 0) {
    lead += fmt::format(" of {}, {} {}", format_bytes(capacity),
                        format_bytes(std::abs(capacity - total)),
                        total > capacity ? "too much" : "to spare");
  }
  std::string body = split_bar(slices, static_cast<double>(std::max(total, capacity)),
                               static_cast<double>(capacity));
  if (report.largest_batch > 0) {
    body += fmt::format("<p class=\"note\">It holds {} at once with no recomputation.</p>\n",
                        counted(report.largest_batch, "sample", "samples"));
  }
  return section("Memory of one device", lead + ".", body);
}

std::string memory_timeline(const PlanReport& report) {
  double seconds = 0;
  for (const PlannedLaunch& launch : report.launches) seconds += drawable(launch.seconds);
  if (drawable(seconds) == 0) return "";
  const std::vector<TimeColumn> columns = time_columns(report.launches, seconds);
  const auto highest = std::ranges::max_element(columns, {}, &TimeColumn::live_bytes);

  // Some gradients and scratch are in the arena and some are not. So the fixed part is whatever
  // the arena's peak leaves of the total, which makes this chart agree with the split.
  const MemoryPlan& memory = report.estimate.memory;
  const int64_t fixed = std::max(memory.total() - highest->live_bytes,
                                 memory.weights + memory.optimizer + memory.runtime);
  const int64_t peak = fixed + highest->live_bytes;
  // A capacity far above the peak would flatten the curve.
  const int64_t capacity = report.estimate.capacity_bytes;
  const bool shows_capacity = capacity > 0 && capacity / 2 <= peak;

  Plot plot;
  const double top =
      draw_bytes_axis(plot, static_cast<double>(std::max(peak, shows_capacity ? capacity : 0)));
  draw_time_axis(plot, seconds);
  const auto height = [&](int64_t bytes) { return static_cast<double>(bytes) / top; };
  plot.area(std::array<Spot, 4>{{{0, 0}, {0, height(fixed)}, {1, height(fixed)}, {1, 0}}}, "pale");
  std::string legend = key("pale", "held throughout, " + format_bytes(fixed));
  for (size_t phase = 0; phase < kPhaseNames.size(); ++phase) {
    const std::vector<Spot> outline =
        phase_outline(columns, phase, static_cast<double>(fixed), top);
    if (outline.empty()) continue;
    plot.area(outline, kPhaseStyles.at(phase));
    legend += key(kPhaseStyles.at(phase), kPhaseNames.at(phase));
  }
  if (shows_capacity) {
    plot.line(std::array<Spot, 2>{{{0, height(capacity)}, {1, height(capacity)}}}, "dashed ink");
    legend += key("line dashed ink", "capacity, " + format_bytes(capacity));
  }
  const Spot summit{left_of_column(static_cast<size_t>(highest - columns.begin())), height(peak)};
  plot.dot(summit, 3.5, "ink", "The peak");
  plot.label(summit, -9, format_bytes(peak));

  const std::string lead =
      fmt::format("One pass on one device makes {} in {}, and peaks at <b>{}</b>.",
                  counted(std::ssize(report.launches), "launch", "launches"), time_text(seconds),
                  format_bytes(peak));
  return section("Memory over a step", lead, plot.draw(legend));
}

}  // namespace impel::page
