#include "jobs/commands/page/parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "jobs/commands/svg.h"

namespace impel::page {

double drawable(double amount) { return std::isfinite(amount) && amount > 0 ? amount : 0; }

double fraction(double part, double whole) {
  return drawable(whole) > 0 ? std::min(drawable(part) / whole, 1.0) : 0;
}

std::string figure(double amount) {
  amount = drawable(amount);
  return amount >= 100 ? svg::with_commas(amount) : fmt::format("{:.3g}", amount);
}

std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  amount = drawable(amount);
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{} {}{}", figure(amount), kPrefixes.at(prefix), unit);
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", figure(static_cast<double>(count)), count == 1 ? one : many);
}

std::string percent(double part, double whole) {
  const double share = 100 * drawable(drawable(whole) > 0 ? part / whole : 0);
  return share > 0 && share < 0.5 ? "&lt;1%" : svg::with_commas(share) + "%";
}

std::string time_text(double seconds) {
  constexpr double kDay = 86400;
  if (drawable(seconds) == 0) return "0 s";
  return seconds >= 4 * kDay ? figure(seconds / kDay) + " days" : format_seconds(seconds);
}

std::string energy_text(double joules) {
  return joules >= 3600 ? with_prefix(joules / 3600, "Wh") : figure(joules) + " J";
}

std::string cost_text(double dollars) {
  dollars = drawable(dollars);
  if (dollars > 0 && dollars < 0.005) return "&lt;$0.01";
  return dollars >= 100 ? "$" + svg::with_commas(dollars) : fmt::format("${:.2f}", dollars);
}

std::string document(std::string_view title, std::string_view body) {
  // The policy is a second guard behind the escaping: nothing may run, and nothing be fetched.
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{}</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
                     title, style_sheet(), body);
}

std::string tile(std::string_view name, std::string_view value, std::string_view detail) {
  return fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>\n", name, value, detail);
}

std::string section(std::string_view title, std::string_view lead, std::string_view body) {
  return fmt::format("<section>\n<h2>{}</h2>\n<p class=\"lead\">{}</p>\n{}</section>\n", title,
                     lead, body);
}

std::string key(std::string_view style, std::string_view words) {
  return fmt::format(R"(<span class="key"><i class="{}"></i>{}</span>)", style, words);
}

std::string split_bar(std::span<const Slice> slices, double whole, double limit) {
  double sum = 0;
  for (const Slice& slice : slices) sum += drawable(slice.amount);
  std::string bar;
  std::string rows;
  for (const Slice& slice : slices) {
    if (drawable(slice.amount) == 0) continue;
    bar += fmt::format(R"(<i class="{}" style="width:{:.2f}%"></i>)", slice.style,
                       100 * fraction(slice.amount, whole));
    rows +=
        fmt::format("<tr><td>{}</td><td>{}</td><td class=\"muted\">{}</td></tr>\n",
                    key(slice.style, slice.name), slice.amount_text, percent(slice.amount, sum));
  }
  if (limit > 0)
    bar += fmt::format(R"(<b style="left:{:.2f}%"></b>)", 100 * fraction(limit, whole));
  return fmt::format("<div class=\"split\">{}</div>\n<table>\n{}</table>\n", bar, rows);
}

}  // namespace impel::page
