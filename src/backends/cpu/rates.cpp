#include "backends/cpu/rates.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/machine.h"
#include "base/memory.h"
#include "base/threads.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr Floats kD;
constexpr int64_t kWidth = hn::MaxLanes(kD);

// Enough independent chains to fill the pipelines, and few enough for sixteen registers.
constexpr int kChains = 12;

// Both loops return something that depends on all their work, so that none is optimised away.

float multiply_and_add(int64_t flops, float factor) {
  hn::Vec<Floats> sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(kD, static_cast<float>(i));
  const auto a = hn::Set(kD, factor);
  for (int64_t done = 0; done < flops; done += kWidth * kChains * 2) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, a, a);
  }
  auto total = hn::Zero(kD);
#pragma GCC unroll 12
  for (const auto& sum : sums) total += sum;
  return hn::GetLane(total);
}

float read_all(const float* x, int64_t count) {
  auto total = hn::Zero(kD);
  for (int64_t i = 0; i + 4 * kWidth <= count; i += 4 * kWidth) {
    total += (hn::LoadU(kD, x + i) + hn::LoadU(kD, x + i + kWidth)) +
             (hn::LoadU(kD, x + i + 2 * kWidth) + hn::LoadU(kD, x + i + 3 * kWidth));
  }
  return hn::GetLane(hn::SumOfLanes(kD, total));
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {
namespace {

HWY_EXPORT(multiply_and_add);
HWY_EXPORT(read_all);

// The best of several tries, since other work on the machine can only slow one down.
double best_seconds(int threads, FunctionRef<float(Worker)> work) {
  constexpr int kTries = 16;
  std::atomic<float> sink = 0;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int i = 0; i < kTries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    parallel(threads, [&](Worker worker) { sink = work(worker); });
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

}  // namespace

Peaks measure_peaks(int threads) {
  const int64_t flops = threads * int64_t{1'000'000'000};
  const double arithmetic = best_seconds(threads, [&](Worker worker) {
    return HWY_DYNAMIC_DISPATCH(multiply_and_add)(worker.share(flops).size(), 0.5F);
  });

  const int64_t bytes = std::min(int64_t{256} << 20, usable_memory() / 8);
  const int64_t count = bytes / int64_t{sizeof(float)};
  const auto memory = allocate(bytes);
  auto* x = reinterpret_cast<float*>(memory.get());
  std::fill_n(x, count, 1.0F);
  const double reading = best_seconds(threads, [&](Worker worker) {
    const Range mine = worker.share(count);
    return HWY_DYNAMIC_DISPATCH(read_all)(x + mine.begin, mine.size());
  });
  return {static_cast<double>(flops) / arithmetic, static_cast<double>(bytes) / reading};
}

}  // namespace impel::cpu
#endif
