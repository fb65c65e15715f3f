#pragma once
#include <algorithm>
#include <cstdint>

namespace impel {

/// The samples of a batch that one rank takes.
struct Share {
  /// The first shares are the larger.
  Share(int64_t samples, int64_t index, int64_t shares)
      : first(index * (samples / shares) + std::min(index, samples % shares)),
        count(samples / shares + (index < samples % shares ? 1 : 0)) {}

  int64_t first;
  int64_t count;
};

}  // namespace impel
