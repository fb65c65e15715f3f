#include "peak.h"

#include "backends/cpu/simd/targets.h"

#include <atomic>
#include <chrono>

#include "base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace impel::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Returns the number of floating-point operations done.
int64_t multiply_and_add(float seed) {
  // Enough independent sums to hide the latency of every multiplier, and still fit the registers.
  constexpr int kSums = HWY_ARCH_ARM_A64 ? 24 : 12;
  constexpr int64_t kSteps = 2'000'000;
  const hn::ScalableTag<float> d;
  const auto x = hn::Set(d, seed);
  hn::Vec<decltype(d)> sums[kSums];
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Iota(d, seed * i);
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (auto& sum : sums) sum = hn::MulAdd(x, x, sum);
  }
  auto total = hn::Zero(d);
#pragma GCC unroll 24
  for (const auto& sum : sums) total = hn::Add(total, sum);
  [[maybe_unused]] volatile float kept = hn::GetLane(hn::SumOfLanes(d, total));
  return 2 * kSteps * kSums * hn::Lanes(d);
}

}  // namespace impel::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::bench {

HWY_EXPORT(multiply_and_add);

double measure_peak_gflops(int threads) {
  std::atomic<int64_t> operations = 0;
  const auto start = std::chrono::steady_clock::now();
  parallel(threads, [&](Worker worker) {
    operations += HWY_DYNAMIC_DISPATCH(multiply_and_add)(0.1F * (worker.index + 1));
  });
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return operations / time.count();
}

}  // namespace impel::bench
#endif
