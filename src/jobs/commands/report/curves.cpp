#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "jobs/commands/page/parts.h"
#include "jobs/commands/page/plot.h"
#include "jobs/commands/report/report.h"

namespace impel::page {
namespace {

using Points = std::vector<std::pair<double, double>>;

// An even axis, between round values.
class Span {
 public:
  void include(double value) {
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  // Call it after the last `include`.
  [[nodiscard]] std::vector<Tick> ticks(double least_step = 0) {
    const double width = high_ > low_ ? high_ - low_ : std::max(std::abs(high_), 1e-6) / 10;
    const double step = std::max(round_values(width)[1], least_step);
    const double first = std::floor(low_ / step);
    const int count = std::clamp(static_cast<int>(std::ceil(high_ / step) - first), 1, 12);
    low_ = first * step;
    high_ = low_ + count * step;
    std::vector<Tick> all;
    for (int i = 0; i <= count; ++i) {
      const double value = (first + i) * step;
      const bool is_large = step >= 1000 && std::abs(high_) < 1e18;
      all.push_back(
          {1.0 * i / count, is_large ? (value < 0 ? "-" : "") + with_prefix(std::abs(value), "")
                                     : fmt::format("{:.5g}", value)});
    }
    return all;
  }

  [[nodiscard]] double place_of(double value) const { return (value - low_) / (high_ - low_); }

 private:
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

struct Series {
  std::string name;
  std::string_view style;
  Points points;
  bool has_dots = false;
};

// Neighbours are averaged, so that a long run's page stays small.
Points points_of(const RunStory& story, const std::string& figure, double unit = 1) {
  constexpr size_t kMostPoints = 500;
  Points all;
  for (const JournalEntry& entry : story.journal) {
    const auto found = entry.figures.find(figure);
    if (found != entry.figures.end()) all.emplace_back(entry.step, found->second / unit);
  }
  const size_t each = all.size() / kMostPoints + 1;
  Points thinned;
  for (size_t first = 0; first < all.size(); first += each) {
    const size_t end = std::min(first + each, all.size());
    double sum = 0;
    for (size_t i = first; i < end; ++i) sum += all[i].second;
    thinned.emplace_back(all[end - 1].first, sum / static_cast<double>(end - first));
  }
  return thinned;
}

std::string chart(std::string_view title, std::string_view lead, std::string_view unit,
                  const std::vector<Series>& all, bool from_zero) {
  Span x;
  Span y;
  x.include(0);
  if (from_zero) y.include(0);
  std::string legend;
  for (const Series& series : all) {
    for (const auto& [step, value] : series.points) {
      x.include(step);
      y.include(value);
    }
    if (!series.points.empty()) legend += key(fmt::format("{} line", series.style), series.name);
  }
  if (legend.empty()) return "";
  Plot plot;
  plot.x_axis("step", x.ticks(1));
  plot.y_axis(unit, y.ticks());
  for (const auto& [name, style, points, has_dots] : all) {
    std::vector<Spot> spots;
    for (const auto& [step, value] : points) spots.push_back({x.place_of(step), y.place_of(value)});
    plot.line(spots, style);
    for (size_t i = 0; i < spots.size() && (has_dots || spots.size() == 1); ++i) {
      plot.dot(spots[i], spots.size() > 20 ? 2 : 3.5, style,
               fmt::format("{} at step {:.0f}: {:.5g}", name, points[i].first, points[i].second));
    }
  }
  return section(title, lead, plot.draw(all.size() > 1 ? legend : ""));
}

}  // namespace

std::string learning_curves(const RunStory& story) {
  constexpr std::array kStyles{"green", "pink", "sky", "grey"};
  std::string html = chart(
      "Loss", "Training's is the mean since the last point. Validation follows each epoch.", "loss",
      {{"training", "blue", points_of(story, "loss")},
       {"validation", "orange", points_of(story, "val_loss"), true}},
      false);
  const auto epoch = std::ranges::find_if(story.journal, &JournalEntry::ends_epoch);
  if (epoch == story.journal.end()) return html;
  size_t count = 0;
  for (const auto& [figure, value] : epoch->figures) {
    if (!figure.starts_with("val_") || figure == "val_loss") continue;
    const std::string name = svg::escaped(figure.substr(4));
    const bool is_share = metric_text(figure.substr(4), 0).ends_with('%');
    html += chart("Validation " + name, "After each epoch.", is_share ? "%" : name,
                  {{name, kStyles.at(count++ % kStyles.size()),
                    points_of(story, figure, is_share ? 0.01 : 1), true}},
                  false);
  }
  return html;
}

std::string pace_curves(const RunStory& story) {
  return chart("Learning rate",
               svg::escaped(story.job.optimizer + ", " + story.setup.schedule) + ".", "rate",
               {{"rate", "blue", points_of(story, "learning_rate")}}, true) +
         chart("Throughput", "Without validating and saving.", "samples/s",
               {{"samples/s", "green", points_of(story, "samples_per_second")}}, true) +
         chart("Memory", "The most so far, in the device's own memory.", "MiB",
               {{"MiB", "pink", points_of(story, "peak_bytes", 1 << 20)}}, true);
}

std::string number_scatter(const Exhibits& exhibits) {
  if (exhibits.numbers.empty()) return "";
  Span both;
  for (const auto& [expected, given] : exhibits.numbers) {
    both.include(expected);
    both.include(given);
  }
  const std::vector<Tick> ticks = both.ticks();
  Plot plot;
  plot.x_axis("true", ticks);
  plot.y_axis("predicted", ticks);
  for (const auto& [expected, given] : exhibits.numbers) {
    plot.dot({both.place_of(expected), both.place_of(given)}, 2.5, "blue faint",
             fmt::format("{:.6g} for {:.6g}", given, expected));
  }
  plot.line(std::array{Spot{0, 0}, Spot{1, 1}}, "ink dashed");
  return section("Predicted against true",
                 counted(exhibits.samples, "validation sample", "validation samples") +
                     ". Those on the line are exact.",
                 plot.draw(""));
}

}  // namespace impel::page
