// The figures and small pieces that pages are made of. All take and give HTML, so any other string
// must pass through `svg::escaped` first, and never goes into an attribute.
#pragma once
#include <cstdint>
#include <span>
#include <string>

namespace impel::page {

/// The amount, or 0 if it is negative or not finite. The functions below apply it themselves.
[[nodiscard]] double drawable(double amount);
/// From 0 to 1, and 0 if there is no whole.
[[nodiscard]] double fraction(double part, double whole);

/// "0.25", "12.3" or "4,200".
[[nodiscard]] std::string figure(double amount);
/// "1.5 TFLOP/s".
[[nodiscard]] std::string with_prefix(double amount, std::string_view unit);
/// "1 step" or "5,000 steps".
[[nodiscard]] std::string counted(int64_t count, std::string_view one, std::string_view many);
[[nodiscard]] std::string percent(double part, double whole);
[[nodiscard]] std::string time_text(double seconds);
[[nodiscard]] std::string energy_text(double joules);
[[nodiscard]] std::string cost_text(double dollars);

[[nodiscard]] std::string_view style_sheet();
/// A whole page, which needs no other file.
[[nodiscard]] std::string document(std::string_view title, std::string_view body);
/// One of the headline's figures, within a `dl`.
[[nodiscard]] std::string tile(std::string_view name, std::string_view value,
                               std::string_view detail);
[[nodiscard]] std::string section(std::string_view title, std::string_view lead,
                                  std::string_view body);

/// An entry of a legend. Here and elsewhere a `style` is classes of the style sheet.
[[nodiscard]] std::string key(std::string_view style, std::string_view words);

struct Slice {
  std::string_view style;
  std::string_view name;
  double amount = 0;
  std::string amount_text;
};

/// One bar of the slices, as long as `whole`, over a list of them. It has a mark at any `limit`.
[[nodiscard]] std::string split_bar(std::span<const Slice> slices, double whole, double limit = 0);

}  // namespace impel::page
