// What every product kernel needs to divide its work and its workspace.
#pragma once
#include <algorithm>
#include <cstddef>

#include "base/arithmetic.h"
#include "base/caches.h"
#include "base/threads.h"

namespace impel::cpu {

inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineFloats = kLineBytes / sizeof(float);

[[nodiscard]] inline int64_t level1_floats() { return cache_sizes().level1 / sizeof(float); }
[[nodiscard]] inline int64_t level2_floats() { return cache_sizes().level2 / sizeof(float); }

/// How many of `threads` are worth starting for so many multiply-adds.
[[nodiscard]] inline int useful_threads(double multiply_adds, int threads) {
  // About 2 microseconds of work, which is what it costs to start and join a waiting thread.
  constexpr double kLeastShare = 1 << 18;
  return static_cast<int>(std::clamp<double>(multiply_adds / kLeastShare, 1, threads));
}

/// The size, a multiple of `unit`, that cuts `total` > 0 evenly into blocks of about `most` at
/// most.
[[nodiscard]] inline int64_t even_block(int64_t total, int64_t most, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  return ceil_div(units, ceil_div(units, std::max<int64_t>(most / unit, 1))) * unit;
}

/// Part `index` of `parts` of [0, `total`), cut at multiples of `unit`.
[[nodiscard]] inline Range part_of(int64_t total, int64_t index, int64_t parts, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  return {units * index / parts * unit, std::min(units * (index + 1) / parts * unit, total)};
}

/// Calls `visit` with consecutive blocks of `range`, of which only the last is short of `size`.
template <class Visit>
void for_blocks(Range range, int64_t size, const Visit& visit) {
  for (int64_t begin = range.begin; begin < range.end; begin += size) {
    visit(Range{begin, std::min(begin + size, range.end)});
  }
}

/// The place of an array in a workspace, or of one such array for each worker.
template <class T>
struct Slot {
  int64_t offset = 0;
  int64_t stride = 0;

  [[nodiscard]] T* in(std::byte* workspace, int64_t copy = 0) const {
    return reinterpret_cast<T*>(workspace + offset + copy * stride);
  }
};

/// Lays out a workspace, with each array on cache lines of its own.
class WorkspaceLayout {
 public:
  template <class T>
  Slot<T> add(int64_t count, int64_t copies = 1) {
    const Slot<T> slot{bytes_, round_up(count * static_cast<int64_t>(sizeof(T)), kLineBytes)};
    bytes_ += slot.stride * copies;
    return slot;
  }

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace impel::cpu
