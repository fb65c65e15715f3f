// Each launch's speed against the most that its arithmetic for each byte allows.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "jobs/commands/page/parts.h"
#include "jobs/commands/page/plot.h"
#include "jobs/commands/plan/page.h"
#include "jobs/commands/svg.h"

namespace impel::page {
namespace {

// Indexed by `LaunchCost::Kind`. Collectives and waits do no arithmetic, and so are never drawn.
constexpr std::array kKindNames{"other", "matrix product", "convolution", "attention"};
constexpr std::array kKindStyles{"pink", "blue", "green", "orange"};

constexpr size_t kMostDots = 400;
constexpr size_t kListedGroups = 5;

// Launches that do the same work.
struct LaunchGroup {
  LaunchCost cost;
  int64_t launches = 0;
  double seconds = 0;

  [[nodiscard]] size_t kind() const { return static_cast<size_t>(cost.kind); }
  [[nodiscard]] double flops_per_byte() const {
    return static_cast<double>(cost.flops) / static_cast<double>(cost.bytes);
  }
  [[nodiscard]] double flops_per_second() const {
    return static_cast<double>(cost.flops) * static_cast<double>(launches) / seconds;
  }
};

// Longest first. A logarithmic axis has no place for one that does no arithmetic.
std::vector<LaunchGroup> group_launches(const std::vector<PlannedLaunch>& launches) {
  using Work = std::tuple<LaunchCost::Kind, std::string_view, std::array<int64_t, 5>>;
  std::map<Work, size_t> places;
  std::vector<LaunchGroup> groups;
  for (const auto& [cost, seconds] : launches) {
    if (cost.flops <= 0 || cost.bytes <= 0) continue;
    if (drawable(static_cast<double>(cost.flops) / seconds) == 0) continue;
    const auto [place, is_new] = places.try_emplace(
        Work{cost.kind, cost.op, {cost.flops, cost.bytes, cost.rows, cost.depth, cost.columns}},
        groups.size());
    if (is_new) groups.push_back({.cost = cost});
    groups[place->second].launches += 1;
    groups[place->second].seconds += seconds;
  }
  std::erase_if(groups, [](const auto& group) { return drawable(group.flops_per_second()) == 0; });
  std::ranges::stable_sort(groups, std::greater{}, &LaunchGroup::seconds);
  return groups;
}

std::string group_name(const LaunchGroup& group) {
  const LaunchCost& cost = group.cost;
  const std::string name = fmt::format("{} × {}", group.launches, svg::escaped(cost.op));
  if (cost.kind != LaunchCost::Kind::Matmul || cost.depth == 0) {
    return fmt::format("{} of {}", name, with_prefix(static_cast<double>(cost.flops), "FLOP"));
  }
  const std::string batch = cost.count > 1 ? fmt::format("{}, ", cost.count) : "";
  return fmt::format("{0} of [{1}{2}, {3}] by [{1}{3}, {4}]", name, batch, cost.rows, cost.depth,
                     cost.columns);
}

std::string longest_groups(const std::vector<LaunchGroup>& groups, double seconds) {
  std::string rows;
  for (size_t i = 0; i < std::min(groups.size(), kListedGroups); ++i) {
    const LaunchGroup& group = groups[i];
    rows += fmt::format(
        R"(<tr><td>{}</td><td class="spare">{}</td><td class="spare">{}</td><td>{}</td>)"
        "<td class=\"muted\">{}</td></tr>\n",
        key(fmt::format("round {}", kKindStyles.at(group.kind())), group_name(group)),
        figure(group.flops_per_byte()), with_prefix(group.flops_per_second(), "FLOP/s"),
        time_text(group.seconds), percent(group.seconds, seconds));
  }
  return fmt::format(R"(<table>
<tr><th>Longest in all</th><th class="spare">FLOPs per byte</th><th class="spare">Speed</th><th>Time</th><th>Share</th></tr>
{}</table>
)",
                     rows);
}

}  // namespace

std::string roofline(const PlanReport& report) {
  std::vector<LaunchGroup> groups = group_launches(report.launches);
  if (groups.empty()) return "";
  groups.resize(std::min(groups.size(), kMostDots));
  const double peak = drawable(report.flops_per_second);
  const double bandwidth = drawable(report.bytes_per_second);
  const double ridge = bandwidth > 0 ? drawable(peak / bandwidth) : 0;

  // The margins keep a dot off the axes' labels.
  svg::LogScale across;
  svg::LogScale up;
  const auto include = [&](double flops_per_byte, double flops_per_second) {
    for (const double margin : {1 / 1.5, 1.5}) {
      across.include(flops_per_byte * margin);
      up.include(flops_per_second * margin);
    }
  };
  for (const LaunchGroup& group : groups) include(group.flops_per_byte(), group.flops_per_second());
  if (ridge > 0) include(ridge, peak);
  across.widen_to_decades();
  up.widen_to_decades();
  const auto spot = [&](double flops_per_byte, double flops_per_second) {
    return Spot{across.place_of(flops_per_byte), up.place_of(flops_per_second)};
  };

  Plot plot;
  plot.x_axis("FLOPs per byte", decade_ticks(across));
  plot.y_axis("FLOP/s", decade_ticks(up));
  std::string legend;
  std::string lead;
  if (ridge > 0) {
    // The slope comes in by the left edge or by the lower one.
    const double start = std::max(across.decades().front(), up.decades().front() / bandwidth);
    const Spot corner = spot(ridge, peak);
    const Spot foot = spot(start, start * bandwidth);
    plot.area(std::array<Spot, 5>{{{foot.x, 0}, foot, corner, {1, corner.y}, {1, 0}}}, "wash");
    plot.line(std::array<Spot, 3>{{foot, corner, {1, corner.y}}}, "ink");
    legend = key("line ink", fmt::format("{} and {}", with_prefix(bandwidth, "B/s"),
                                         with_prefix(peak, "FLOP/s")));
    lead =
        fmt::format("Under <b>{} FLOPs per byte</b>, a launch waits for memory. ", figure(ridge));
  }

  // Small dots come last, so that no large one hides them.
  double shown = 0;
  for (const LaunchGroup& group : groups) {
    shown += group.seconds;
    plot.dot(spot(group.flops_per_byte(), group.flops_per_second()),
             std::max(15 * std::sqrt(fraction(group.seconds, groups.front().seconds)), 3.5),
             fmt::format("faint {}", kKindStyles.at(group.kind())),
             fmt::format("{}: {} at {}", group_name(group), time_text(group.seconds),
                         with_prefix(group.flops_per_second(), "FLOP/s")));
  }
  for (const size_t kind : {1U, 2U, 3U, 0U}) {
    if (std::ranges::count(groups, kind, &LaunchGroup::kind) == 0) continue;
    legend += key(fmt::format("round {}", kKindStyles.at(kind)), kKindNames.at(kind));
  }
  double seconds = 0;
  for (const PlannedLaunch& launch : report.launches) seconds += drawable(launch.seconds);
  lead += fmt::format(
      "A dot is all the launches that do the same work, and its area is their time. The dots make "
      "up {} of the pass.",
      percent(shown, seconds));
  return section("Roofline", lead, plot.draw(legend) + longest_groups(groups, seconds));
}

}  // namespace impel::page
