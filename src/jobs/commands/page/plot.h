// A chart that takes the width it is given. Its places are percentages, and not units of a view
// box, so its labels and dots keep their size on a narrow screen.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jobs/commands/svg.h"

namespace impel::page {

/// Both run from 0 to 1, from the lower left.
struct Spot {
  double x = 0;
  double y = 0;
};

struct Tick {
  double place = 0;
  std::string label;
  std::string second_line;  ///< Only the x axis has room for it.
};

/// Round values, from 0 to the first that is no less than `most`. There are two at least.
[[nodiscard]] std::vector<double> round_values(double most);

[[nodiscard]] std::vector<Tick> decade_ticks(const svg::LogScale& scale);

/// Words are HTML, and styles are classes of the style sheet. What comes later is drawn on top.
class Plot {
 public:
  void x_axis(std::string_view title, std::span<const Tick> ticks);
  void y_axis(std::string_view title, std::span<const Tick> ticks);

  void line(std::span<const Spot> spots, std::string_view style);
  void area(std::span<const Spot> spots, std::string_view style);
  /// The radius is in pixels.
  void dot(Spot at, double radius, std::string_view style, std::string_view tip);
  /// Its baseline is `below` pixels under `at`, and it leans away from an edge.
  void label(Spot at, int below, std::string_view words, std::string_view style = "");

  [[nodiscard]] std::string draw(std::string_view legend) const;

 private:
  void path(std::span<const Spot> spots, std::string_view role, std::string_view style);

  std::string x_title_;
  std::string y_title_;
  bool has_second_line_ = false;
  std::string marks_;
};

}  // namespace impel::page
