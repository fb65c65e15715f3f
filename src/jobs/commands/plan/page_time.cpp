// What a step waits for, and what more devices would buy.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "jobs/commands/page/parts.h"
#include "jobs/commands/page/plot.h"
#include "jobs/commands/plan/page.h"

namespace impel::page {

std::string time_split(const PlanReport& report) {
  // Indexed by `Limit`.
  constexpr std::array kNames{"Compute", "Memory bandwidth", "Launches", "Input", "Communication"};
  constexpr std::array kStyles{"blue", "orange", "green", "pink", "sky"};
  const Estimate& estimate = report.estimate;
  std::vector<Slice> slices;
  double sum = 0;
  for (size_t i = 0; i < kNames.size(); ++i) {
    const double seconds = drawable(estimate.seconds_by_limit.at(i));
    slices.push_back({kStyles.at(i), kNames.at(i), seconds, time_text(seconds)});
    sum += seconds;
  }
  if (sum == 0) return "";
  std::string body = split_bar(slices, sum);
  if (report.flops > 0) {
    body += fmt::format("<p class=\"note\">A step does {}.</p>\n",
                        with_prefix(static_cast<double>(report.flops), "FLOP"));
  }
  return section("Where a step's time goes",
                 fmt::format("Its {} are limited most by <b>{}</b>.", time_text(sum),
                             name_of(estimate.limit())),
                 body);
}

std::string scaling_curve(const PlanReport& report) {
  if (report.scaling.empty()) return "";
  const auto count_of = [](const Estimate& each) {
    return std::max(static_cast<double>(each.ranks), 1.0);
  };
  // The ideal starts from the fewest devices that can run the job.
  const auto fitting = std::ranges::find(report.scaling, true, &Estimate::fits);
  const Estimate& base = fitting == report.scaling.end() ? report.scaling.front() : *fitting;
  const auto ideal_of = [&](const Estimate& each) {
    return drawable(base.samples_per_second * count_of(each) / count_of(base));
  };
  // Both axes are logarithmic, so the ideal is straight. The margin leaves room for the labels.
  svg::LogScale rates;
  for (const Estimate& each : report.scaling) {
    for (const double rate :
         {ideal_of(each), each.samples_per_second, each.samples_per_second / 2}) {
      if (drawable(rate) > 0) rates.include(rate);
    }
  }
  rates.widen_to_decades();
  const auto height = [&](double rate) { return drawable(rate) > 0 ? rates.place_of(rate) : 0; };

  const double first = std::log2(count_of(report.scaling.front()));
  const double doublings = std::log2(count_of(report.scaling.back())) - first;
  std::vector<Tick> count_ticks;
  std::vector<Spot> ideal;
  std::vector<Spot> predicted;
  for (const Estimate& each : report.scaling) {
    const double x = doublings > 0 ? (std::log2(count_of(each)) - first) / doublings : 0.5;
    count_ticks.push_back({x, fmt::format(R"(<tspan class="strong">{}</tspan>)", each.ranks),
                           each.fits ? percent(each.samples_per_second, ideal_of(each)) : "–"});
    ideal.push_back({x, height(ideal_of(each))});
    predicted.push_back({x, height(each.samples_per_second)});
  }

  Plot plot;
  plot.y_axis("samples/s", decade_ticks(rates));
  plot.x_axis("devices, and their share of the ideal", count_ticks);
  plot.line(ideal, "dashed grey");
  plot.line(predicted, "blue");
  for (size_t i = 0; i < predicted.size(); ++i) {
    const Estimate& each = report.scaling[i];
    plot.dot(predicted[i], 4.5, each.fits ? "blue" : "blue hollow",
             fmt::format("{}: {} samples/s ({})", devices_text(each),
                         figure(each.samples_per_second), setup_text(each)));
    if (each.fits) plot.label(predicted[i], 24, figure(each.samples_per_second), "spare");
  }
  std::string legend = key("line blue", "predicted") + key("line dashed grey", "ideal");
  if (!std::ranges::all_of(report.scaling, &Estimate::fits)) {
    legend += key("round hollow blue", "does not fit");
  }
  const Estimate& last = report.scaling.back();
  const std::string reach = last.fits ? fmt::format(" With {} it reaches <b>{} samples/s</b>.",
                                                    last.ranks, figure(last.samples_per_second))
                                      : "";
  return section("Scaling", "Each device keeps its batch as more are added." + reach,
                 plot.draw(legend));
}

}  // namespace impel::page
