// Checks of the options that layers, optimisers and schedules are made with. NaN fails each.
#pragma once
#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/fail.h"

namespace impel::nn {

inline void check_size(std::string_view owner, std::string_view name, int64_t size) {
  if (size < 1) fail("{}: {} must be at least 1, not {}.", owner, name, size);
}

inline void check_not_negative(std::string_view owner, std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0) {
    fail("{}: {} must be a finite number of at least 0, not {}.", owner, name, value);
  }
}

inline void check_share(std::string_view owner, std::string_view name, double value) {
  if (std::isnan(value) || value < 0 || value > 1) {
    fail("{}: {} must be from 0 to 1, not {}.", owner, name, value);
  }
}

}  // namespace impel::nn
