#include "jobs/commands/page/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "jobs/commands/page/parts.h"

namespace impel::page {
namespace {

double from_left(double x) { return 100 * fraction(x, 1); }
double from_top(double y) { return 100 - 100 * fraction(y, 1); }

}  // namespace

std::vector<double> round_values(double most) {
  if (!std::isnormal(most) || most < 0) return {0, 1};
  const double decade = std::pow(10, std::floor(std::log10(most / 6)));
  double step = decade;
  for (const double factor : {2, 5, 10}) {
    if (6 * step < most) step = factor * decade;
  }
  std::vector<double> values{0};
  for (int i = 1; values.back() < most; ++i) values.push_back(i * step);
  return values;
}

std::vector<Tick> decade_ticks(const svg::LogScale& scale) {
  const std::vector<double> values = scale.decades();
  std::vector<Tick> ticks;
  ticks.reserve(values.size());
  for (const double value : values) {
    ticks.push_back(
        {scale.place_of(value), values.back() < 1e5 ? figure(value) : with_prefix(value, ""), ""});
  }
  return ticks;
}

void Plot::x_axis(std::string_view title, std::span<const Tick> ticks) {
  x_title_ = title;
  for (size_t i = 0; i < ticks.size(); ++i) {
    const double x = from_left(ticks[i].place);
    // A narrow screen drops every other label of a crowded axis.
    const char* style = ticks.size() > 6 && i % 2 == 1 ? "middle spare" : "middle";
    const auto write = [&](int below, std::string_view words) {
      marks_ += fmt::format(R"(<text class="{}" x="{:.2f}%" y="100%" dy="{}">{}</text>)", style, x,
                            below, words);
    };
    marks_ += fmt::format(R"(<line x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)", x);
    write(19, ticks[i].label);
    if (!ticks[i].second_line.empty()) {
      write(35, ticks[i].second_line);
      has_second_line_ = true;
    }
    marks_ += '\n';
  }
}

void Plot::y_axis(std::string_view title, std::span<const Tick> ticks) {
  y_title_ = title;
  for (const Tick& tick : ticks) {
    marks_ += fmt::format(R"(<line x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                          R"(<text class="end" x="-9" y="{0:.2f}%" dy="4">{1}</text>)"
                          "\n",
                          from_top(tick.place), tick.label);
  }
}

// A path cannot take percentages, so each has a view box that is stretched over the plot.
void Plot::path(std::span<const Spot> spots, std::string_view role, std::string_view style) {
  if (spots.size() < 2) return;
  std::string points;
  for (const Spot& spot : spots) {
    points += fmt::format("{:.2f},{:.2f} ", from_left(spot.x), from_top(spot.y));
  }
  points.pop_back();
  marks_ += fmt::format(R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">)"
                        R"(<polyline class="{} {}" points="{}"/></svg>)"
                        "\n",
                        role, style, points);
}

void Plot::line(std::span<const Spot> spots, std::string_view style) { path(spots, "line", style); }

void Plot::area(std::span<const Spot> spots, std::string_view style) { path(spots, "area", style); }

void Plot::dot(Spot at, double radius, std::string_view style, std::string_view tip) {
  marks_ += fmt::format(
      R"(<circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="{:.1f}"><title>{}</title></circle>)"
      "\n",
      style, from_left(at.x), from_top(at.y), radius, tip);
}

void Plot::label(Spot at, int below, std::string_view words, std::string_view style) {
  const char* anchor = at.x > 0.92 ? "end" : at.x < 0.08 ? "start" : "middle";
  marks_ += fmt::format(R"(<text class="label {} {}" x="{:.2f}%" y="{:.2f}%" dy="{}">{}</text>)"
                        "\n",
                        anchor, style, from_left(at.x), from_top(at.y), below, words);
}

std::string Plot::draw(std::string_view legend) const {
  return fmt::format(R"(<figure>
<div class="axis">{0}</div>
<div class="plot{2}"><svg role="img"><desc>{0} against {1}</desc>
{3}</svg></div>
<div class="axis across">{1}</div>
<figcaption>{4}</figcaption>
</figure>
)",
                     y_title_, x_title_, has_second_line_ ? " deep" : "", marks_, legend);
}

}  // namespace impel::page
