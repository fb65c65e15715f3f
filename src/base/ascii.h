#pragma once
#include <string>
#include <string_view>

namespace impel {

/// Only A to Z change, whatever the locale of the program that Impel is part of.
[[nodiscard]] inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace impel
