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

std::string format_list(const Dims& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }
std::string format_list(const Axes& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

}  // namespace impel
