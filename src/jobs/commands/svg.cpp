#include "jobs/commands/svg.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace impel::svg {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool special = c == '&' || c == '<' || c == '>';
    if (special) result += fmt::format("&#{};", int{c});
    if (!special && (static_cast<uint8_t>(c) >= ' ' || c == '\n')) result += c;
  }
  return result;
}

std::string with_commas(double number) {
  std::string digits = fmt::format("{:.0f}", number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, 1, ',');
  return digits;
}

void LogScale::include(double value) {
  low_ = std::min(low_, std::log10(value));
  high_ = std::max(high_, std::log10(value));
}

void LogScale::widen_to_decades() {
  if (low_ > high_) include(1);
  low_ = std::floor(low_);
  high_ = std::max(std::ceil(high_), low_ + 1);
}

double LogScale::place_of(double value) const {
  return (std::log10(value) - low_) / (high_ - low_);
}

std::vector<double> LogScale::decades() const {
  std::vector<double> values;
  for (int i = 0; low_ + i <= high_; ++i) values.push_back(std::pow(10, low_ + i));
  return values;
}

}  // namespace impel::svg
