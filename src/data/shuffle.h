#pragma once
#include <cstdint>
#include <span>
#include <utility>

#include "base/random_bits.h"

namespace impel {

/// Fisher-Yates. Unlike `std::shuffle`, it gives the same order with every standard library, which
/// resumed runs depend on.
inline void shuffle(std::span<int64_t> items, uint64_t key) {
  for (size_t count = items.size(); count > 1; --count) {
    std::swap(items[count - 1], items[random_bits(key, count) % count]);
  }
}

}  // namespace impel
