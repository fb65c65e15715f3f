#include "quantities.h"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "base/ascii.h"
#include "impel/error.h"

namespace impel::cli {
namespace {

using Units = std::map<std::string, double>;

double parse_quantity(const char* option, const std::string& text, const Units& units,
                      const char* examples) {
  constexpr double kLargest = 1e15;
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  std::string name = lower_case({end, last});
  std::erase(name, ' ');
  const auto unit = units.find(name);
  const bool is_sound = error == std::errc() && unit != units.end() && number > 0 &&
                        number * unit->second <= kLargest;
  if (!is_sound) throw Error(fmt::format("{}: '{}' is not {}", option, text, examples));
  return number * unit->second;
}

}  // namespace

int64_t parse_size(const char* option, const std::string& text) {
  // A bare letter is binary, as Docker and Slurm have it.
  Units units{{"", 1}, {"b", 1}};
  double binary = 1;
  double decimal = 1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    units[letter] = units[letter + "i"] = units[letter + "ib"] = binary *= 1024;
    units[letter + "b"] = decimal *= 1000;
  }
  return static_cast<int64_t>(parse_quantity(option, text, units, "a size such as 12GiB or 800MB"));
}

void add_memory(Arguments& arguments, std::optional<int64_t>& bytes) {
  arguments.add("--memory", "SIZE", "The most to use, such as 12GiB. Default: what is free",
                [&bytes](const std::string& text) { bytes = parse_size("--memory", text); });
}

double parse_duration(const char* option, const std::string& text) {
  const Units units{{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  const char* examples = "a time such as 90s, 45m, 1h30m or 3d";
  const size_t second = text.find_first_of("0123456789", text.find_first_of("dhm"));
  if (second == std::string::npos) return parse_quantity(option, text, units, examples);
  return parse_quantity(option, text.substr(0, second), units, examples) +
         parse_quantity(option, text.substr(second), units, examples);
}

std::string format_energy(double joules) {
  if (joules < 100) return fmt::format("{:.3g} J", joules);
  if (joules < 3600) return fmt::format("{:.0f} J", joules);
  if (joules < 3.6e6) return fmt::format("{:.1f} Wh", joules / 3600);
  return fmt::format("{:.1f} kWh", joules / 3.6e6);
}

}  // namespace impel::cli
