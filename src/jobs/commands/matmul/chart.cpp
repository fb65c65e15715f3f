#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "jobs/commands/matmul/products.h"
#include "jobs/commands/svg.h"

namespace impel {
namespace {

using Status = ProductTiming::Status;

constexpr double kWidth = 1280;
constexpr double kMargin = 48;
constexpr double kFirstPanel = 116;
constexpr double kPanelGap = 56;
constexpr double kPanelHeight = 350;
constexpr double kLine = 24;

constexpr const char* kInk = "#1a202c";
constexpr const char* kMuted = "#64707f";
constexpr const char* kGrid = "#e3e7ec";
// Okabe and Ito's, which people who are blind to some colours can tell apart.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};

constexpr const char* kDashes = R"( stroke-dasharray="7 5")";

const char* colour_of(size_t device) { return kColours.at(device % kColours.size()); }

// An interpolated size deserves two figures.
std::string roughly(double size) {
  const double unit = std::pow(10, std::max(std::floor(std::log10(size)) - 1, 0.0));
  return svg::with_commas(std::round(size / unit) * unit);
}

class Chart {
 public:
  explicit Chart(const MatmulBenchReport& report);

  [[nodiscard]] std::string draw() &&;

 private:
  [[nodiscard]] double panel_width() const {
    const auto panels = static_cast<double>(products_.size());
    return (kWidth - kMargin - kFirstPanel + kPanelGap) / panels - kPanelGap;
  }
  [[nodiscard]] double left_of(Product product) const {
    const auto before = std::ranges::find(products_, product) - products_.begin();
    return kFirstPanel + (panel_width() + kPanelGap) * static_cast<double>(before);
  }
  [[nodiscard]] double x_of(Product product, double size) const {
    return left_of(product) + panel_width() * sizes_.place_of(size);
  }
  [[nodiscard]] double y_of(double seconds) const {
    return top_ + kPanelHeight * (1 - times_.place_of(seconds));
  }
  [[nodiscard]] const Crossover* crossover_of(Product product, size_t device) const;
  [[nodiscard]] std::string headline() const;

  void text(double x, double y, std::string_view words, int size, const char* colour,
            std::string_view style = "");
  void line(double x, double y, double to_x, double to_y, const char* colour, double width,
            std::string_view style = "");
  void dot(double x, double y, const char* colour, bool filled);

  void draw_legend();
  void draw_axes(Product product);
  void draw_series(Product product, size_t device, bool transfers);
  void draw_crossover(Product product, size_t device);
  [[nodiscard]] double draw_summary(Product product, size_t device, double y);

  const MatmulBenchReport& report_;
  std::vector<Product> products_;
  double top_;  // Of the panels.
  svg::LogScale sizes_;
  svg::LogScale times_;
  std::string svg_;
};

// What was skipped is drawn at its estimate.
double seconds_of(const ProductTiming& timing, bool transfers) {
  if (timing.status == Status::Skipped) return transfers ? 0 : timing.predicted;
  return transfers ? timing.warm_with_transfer : timing.warm;
}

Chart::Chart(const MatmulBenchReport& report)
    : report_(report),
      products_(products_in(report)),
      top_(166 + kLine * std::max(static_cast<double>(report.devices.size()), 2.0)) {
  for (const ProductCase& each : report.cases) {
    for (const ProductTiming& timing : each.timings) {
      for (const bool transfers : {false, true}) {
        if (seconds_of(timing, transfers) <= 0) continue;
        sizes_.include(static_cast<double>(each.size));
        times_.include(seconds_of(timing, transfers));
      }
    }
  }
  sizes_.widen_to_decades();
  times_.widen_to_decades();
}

const Crossover* Chart::crossover_of(Product product, size_t device) const {
  const auto found = std::ranges::find_if(report_.crossovers, [&](const Crossover& each) {
    return each.product == product && each.device == report_.devices[device].info.name;
  });
  return found == report_.crossovers.end() ? nullptr : &*found;
}

std::string Chart::headline() const {
  for (size_t device = 0; device < report_.devices.size(); ++device) {
    const Crossover* crossover = crossover_of(Product::Matrix, device);
    if (crossover == nullptr || !crossover->size) continue;
    if (*crossover->size == static_cast<double>(report_.cases.front().size)) {
      return "The GPU is ahead of the CPU in matrix products of all these sizes";
    }
    return fmt::format("The GPU overtakes the CPU at matrices of about {0} × {0}",
                       roughly(*crossover->size));
  }
  const bool compared =
      std::ranges::count(report_.crossovers, Product::Matrix, &Crossover::product) > 0;
  return !compared ? "How long a product takes, by size"
                   : "The CPU stays ahead in matrix products of these sizes";
}

void Chart::text(double x, double y, std::string_view words, int size, const char* colour,
                 std::string_view style) {
  svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" fill="{}"{}>{}</text>)"
                      "\n",
                      x, y, size, colour, style, svg::escaped(words));
}

void Chart::line(double x, double y, double to_x, double to_y, const char* colour, double width,
                 std::string_view style) {
  svg_ += fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" stroke-width="{}"{}/>)"
                      "\n",
                      x, y, to_x, to_y, colour, width, style);
}

void Chart::dot(double x, double y, const char* colour, bool filled) {
  svg_ += fmt::format(
      R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="{}" stroke="{}" stroke-width="2"/>)"
      "\n",
      x, y, filled ? colour : "#fff", colour);
}

void Chart::draw_legend() {
  constexpr double kTop = 128;
  for (size_t i = 0; i < report_.devices.size(); ++i) {
    const BenchedDevice& device = report_.devices[i];
    const double y = kTop + kLine * static_cast<double>(i);
    const std::string threads =
        device.info.threads > 1 ? fmt::format(", {} threads", device.info.threads) : "";
    line(kMargin, y - 5, kMargin + 36, y - 5, colour_of(i), 4);
    text(kMargin + 46, y, device.info.name, 16, colour_of(i), R"( font-weight="bold")");
    text(kMargin + 140, y,
         fmt::format("{}{}, {}", device.info.description, threads, name_of(device.precision)), 16,
         kInk);
  }
  const double x = kWidth - 310;
  line(x, kTop - 5, x + 36, kTop - 5, kMuted, 2, kDashes);
  text(x + 46, kTop, "with transfer there and back", 16, kMuted);
  dot(x + 18, kTop + kLine - 5, kMuted, false);
  text(x + 46, kTop + kLine, "estimated, not run", 16, kMuted);
}

void Chart::draw_axes(Product product) {
  constexpr std::array kTitles{"Elementwise product", "Matrix product",
                               "Batch of 8 matrix products"};
  const double left = left_of(product);
  const double bottom = top_ + kPanelHeight;
  text(left, top_ - 14, kTitles.at(static_cast<size_t>(product)), 19, kInk,
       R"( font-weight="bold")");
  for (const double seconds : times_.decades()) {
    line(left, y_of(seconds), left + panel_width(), y_of(seconds), kGrid, 1);
    if (product != products_.front()) continue;
    const std::string label =
        seconds > 10 ? svg::with_commas(seconds) + " s" : format_seconds(seconds);
    text(left - 12, y_of(seconds) + 5, label, 15, kMuted, R"( text-anchor="end")");
  }
  for (const double size : sizes_.decades()) {
    line(x_of(product, size), top_, x_of(product, size), bottom, kGrid, 1);
    text(x_of(product, size), bottom + 22, svg::with_commas(size), 15, kMuted,
         R"( text-anchor="middle")");
  }
  line(left, bottom, left + panel_width(), bottom, kMuted, 1);
  text(left + panel_width() / 2, bottom + 42, "size n", 15, kMuted, R"( text-anchor="middle")");
}

void Chart::draw_series(Product product, size_t device, bool transfers) {
  struct Mark {
    double x, y;
    bool measured;
  };
  std::vector<Mark> marks;
  for (const ProductCase& each : report_.cases) {
    const ProductTiming& timing = each.timings[device];
    if (each.product != product || seconds_of(timing, transfers) <= 0) continue;
    marks.push_back({x_of(product, static_cast<double>(each.size)),
                     y_of(seconds_of(timing, transfers)), timing.status == Status::Measured});
  }
  for (size_t i = 1; i < marks.size(); ++i) {
    const double width = transfers ? 2 : marks[i].measured ? 3.5 : 1;
    line(marks[i - 1].x, marks[i - 1].y, marks[i].x, marks[i].y, colour_of(device), width,
         transfers ? kDashes : "");
  }
  if (transfers && marks.size() > 1) return;
  for (const Mark& mark : marks) dot(mark.x, mark.y, colour_of(device), mark.measured);
}

void Chart::draw_crossover(Product product, size_t device) {
  const Crossover* crossover = crossover_of(product, device);
  if (crossover == nullptr || !crossover->size) return;
  const double x = x_of(product, *crossover->size);
  const double y = top_ + 18 * static_cast<double>(device);
  const bool on_the_left = x > left_of(product) + 0.7 * panel_width();
  line(x, y - 14, x, top_ + kPanelHeight, colour_of(device), 1, R"( stroke-dasharray="2 3")");
  text(on_the_left ? x - 6 : x + 6, y, "n ≈ " + roughly(*crossover->size), 16, colour_of(device),
       on_the_left ? R"( font-weight="bold" text-anchor="end")" : R"( font-weight="bold")");
}

// Gives the place of the next line.
double Chart::draw_summary(Product product, size_t device, double y) {
  double best = 0;
  for (const ProductCase& each : report_.cases) {
    const double seconds = each.timings[device].warm;
    if (each.product == product && seconds > 0) best = std::max(best, each.flops / seconds);
  }
  const std::string& name = report_.devices[device].info.name;
  text(left_of(product), y, name + (best > 0 ? " reaches " + format_flops(best) : " was not timed"),
       16, colour_of(device), R"( font-weight="bold")");
  const Crossover* crossover = crossover_of(product, device);
  if (crossover == nullptr) return y + kLine;

  const auto& [size, with_transfer] = std::pair{crossover->size, crossover->size_with_transfer};
  const std::string verdict =
      !size ? "does not overtake the CPU"
            : fmt::format("ahead from {}; with transfer, {}", roughly(*size),
                          with_transfer ? "from " + roughly(*with_transfer) : "behind");
  if (best > 0) text(left_of(product), y + 20, verdict, 15, colour_of(device));
  return y + 20 + kLine;
}

std::string Chart::draw() && {
  text(kMargin, 62, headline(), 30, kInk, R"( font-weight="bold")");
  text(kMargin, 92,
       "Time for one warm call on n × n operands, by impel bench matmul. Lower is faster.", 17,
       kMuted);
  draw_legend();
  double height = 0;
  for (const Product product : products_) {
    draw_axes(product);
    double y = top_ + kPanelHeight + 76;
    for (size_t device = 0; device < report_.devices.size(); ++device) {
      draw_crossover(product, device);
      if (report_.devices[device].info.threads == 0) draw_series(product, device, true);
      draw_series(product, device, false);
      y = draw_summary(product, device, y);
    }
    height = std::max(y + 12, kWidth * 9 / 16);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="Helvetica, Arial, sans-serif">
<title>{2}</title>
<rect width="{0}" height="{1}" fill="#fff"/>
{3}</svg>
)",
      kWidth, height, headline(), svg_);
}

}  // namespace

std::string chart_of(const MatmulBenchReport& report) { return Chart(report).draw(); }

}  // namespace impel
