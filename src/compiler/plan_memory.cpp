#include "compiler/plan_memory.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace impel::compiler {
namespace {

using Temporaries = std::vector<Temporary>;

// The best placement is NP-hard to find. A greedy one is usually within this of the bound, and
// otherwise a few other orders are tried.
constexpr double kCloseEnough = 1.02;
constexpr int kMostAttempts = 16;

int64_t padded(const Temporary& buffer) { return round_up(buffer.bytes, kAlignment); }

int64_t peak_live_bytes(const Temporaries& buffers) {
  std::map<int, int64_t> changes;
  for (const Temporary& buffer : buffers) {
    changes[buffer.first] += padded(buffer);
    changes[buffer.last + 1] -= padded(buffer);
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [launch, change] : changes) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

// Puts each buffer, in `order`, into the lowest gap that is free for its whole life.
int64_t place(Temporaries& buffers, const std::vector<size_t>& order) {
  Temporaries placed;  // By offset.
  int64_t size = 0;
  for (const size_t index : order) {
    Temporary& buffer = buffers[index];
    buffer.offset = 0;
    for (const Temporary& other : placed) {
      if (other.offset >= buffer.offset + padded(buffer)) break;
      if (other.first <= buffer.last && buffer.first <= other.last) {
        buffer.offset = std::max(buffer.offset, other.offset + padded(other));
      }
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Temporary::offset), buffer);
    size = std::max(size, buffer.offset + padded(buffer));
  }
  return size;
}

}  // namespace

void plan_memory(Plan& plan) {
  Temporaries buffers = plan.temporaries;
  plan.peak_live_bytes = peak_live_bytes(buffers);
  plan.arena_bytes = INT64_MAX;
  const double goal = kCloseEnough * static_cast<double>(plan.peak_live_bytes);

  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return buffers[i].bytes; });
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    if (const int64_t size = place(buffers, order); size < plan.arena_bytes) {
      plan.arena_bytes = size;
      plan.temporaries = buffers;
    }
    if (static_cast<double>(plan.arena_bytes) <= goal) return;
    // Those that stuck out choose first next time.
    std::ranges::stable_partition(order, [&](size_t i) {
      return static_cast<double>(buffers[i].offset + padded(buffers[i])) > goal;
    });
  }
}

}  // namespace impel::compiler
