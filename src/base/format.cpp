#include "base/format.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace impel {

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units.at(unit));
}

std::string format_seconds(double seconds) {
  if (seconds >= 7200) return fmt::format("{:.1f} h", seconds / 3600);
  if (seconds >= 120) return fmt::format("{:.1f} min", seconds / 60);
  for (const auto& [unit, name] : {std::pair{1.0, "s"}, {1e-3, "ms"}, {1e-6, "µs"}}) {
    if (seconds >= 0.9995 * unit) return fmt::format("{:.3g} {}", seconds / unit, name);
  }
  return fmt::format("{:.0f} ns", seconds * 1e9);
}

std::string format_flops(double per_second) {
  const bool tera = per_second >= 0.9995e12;
  return fmt::format("{:.3g} {}FLOP/s", per_second / (tera ? 1e12 : 1e9), tera ? 'T' : 'G');
}

std::string format_list(const Dims& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }
std::string format_list(const Axes& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

std::string first_few(const std::vector<std::string>& names, size_t shown) {
  std::string text;
  for (size_t i = 0; i < names.size() && i < shown; ++i) {
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", names[i]);
  }
  if (names.size() > shown) text += fmt::format(" and {} more", names.size() - shown);
  return text;
}

}  // namespace impel
