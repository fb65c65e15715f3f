// Reductions. A tile is summed in f32 and the tiles in f64, so the error does not grow with length.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tiles/fold_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "backends/cpu/tiles/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using ir::Fn;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kD;
constexpr int64_t kWidth = hn::MaxLanes(kD);

// No lane adds more than this many numbers in f32.
constexpr int64_t kMostTerms = 64;

template <Fn kFn, class T>
HWY_INLINE T combine(T a, T b) {
  if constexpr (kFn == Fn::Add) return a + b;
  if constexpr (kFn == Fn::Mul) return a * b;
  if constexpr (kFn != Fn::Add && kFn != Fn::Mul && std::is_same_v<T, V>) {
    return hn::IfThenElse(hn::Or(hn::IsNaN(a), kFn == Fn::Max ? a > b : a < b), a, b);
  } else if constexpr (kFn != Fn::Add && kFn != Fn::Mul) {
    return __builtin_isnan(static_cast<double>(a)) || (kFn == Fn::Max ? a > b : a < b) ? a : b;
  }
}

// Of `count` vectors, `stride` apart. Two chains hide the latency of each step.
template <Fn kFn>
HWY_INLINE V fold_vectors(const float* x, int64_t count, int64_t stride) {
  V even = hn::LoadU(kD, x);
  if (count == 1) return even;
  V odd = hn::LoadU(kD, x + stride);
  int64_t i = 2;
  for (; i + 1 < count; i += 2) {
    even = combine<kFn>(even, hn::LoadU(kD, x + i * stride));
    odd = combine<kFn>(odd, hn::LoadU(kD, x + (i + 1) * stride));
  }
  if (i < count) even = combine<kFn>(even, hn::LoadU(kD, x + i * stride));
  return combine<kFn>(even, odd);
}

template <Fn kFn>
HWY_INLINE float fold_lanes(V v) {
  if constexpr (kFn == Fn::Add) return hn::GetLane(hn::SumOfLanes(kD, v));
  if (!hn::AllFalse(kD, hn::IsNaN(v))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(kFn == Fn::Max ? hn::MaxOfLanes(kD, v) : hn::MinOfLanes(kD, v));
}

// Integers, and products, whose partial results could overflow f32, take the plain loops alone.
template <Fn kFn, class Lane>
constexpr bool kUsesVectors = std::is_same_v<Lane, float> && kFn != Fn::Mul;

template <Fn kFn, class Lane, class Total>
void fold_rows(const std::byte* lanes, int64_t rows, int64_t columns, std::byte* totals) {
  for (int64_t row = 0; row < rows; ++row) {
    const Lane* x = reinterpret_cast<const Lane*>(lanes) + row * columns;
    Total total = reinterpret_cast<Total*>(totals)[row];
    int64_t i = 0;
    if constexpr (kUsesVectors<kFn, Lane>) {
      while (columns - i >= kWidth) {
        const int64_t count = std::min((columns - i) / kWidth, kMostTerms);
        total =
            combine<kFn, Total>(total, fold_lanes<kFn>(fold_vectors<kFn>(x + i, count, kWidth)));
        i += count * kWidth;
      }
    }
    for (; i < columns; ++i) total = combine<kFn, Total>(total, x[i]);
    reinterpret_cast<Total*>(totals)[row] = total;
  }
}

template <Fn kFn, class Lane, class Total>
void fold_columns(const std::byte* lanes, int64_t rows, int64_t columns, std::byte* totals) {
  const auto* x = reinterpret_cast<const Lane*>(lanes);
  auto* total = reinterpret_cast<Total*>(totals);
  int64_t done = 0;
  if constexpr (kUsesVectors<kFn, Lane>) {
    for (; done + kWidth <= columns; done += kWidth) {
      for (int64_t row = 0; row < rows; row += kMostTerms) {
        std::array<float, kWidth> part;
        const int64_t count = std::min(rows - row, kMostTerms);
        hn::StoreU(fold_vectors<kFn>(x + row * columns + done, count, columns), kD, part.data());
#pragma omp simd
        for (int64_t i = 0; i < kWidth; ++i) {
          total[done + i] = combine<kFn, Total>(total[done + i], part[i]);
        }
      }
    }
  }
  for (int64_t row = 0; row < rows && done < columns; ++row) {
#pragma omp simd
    for (int64_t i = done; i < columns; ++i) {
      total[i] = combine<kFn, Total>(total[i], x[row * columns + i]);
    }
  }
}

template <Fn kFn>
FoldLoop* fold(bool whole, bool total_per_row) {
  // Sums and products are unsigned, so that they wrap.
  using Whole = std::conditional_t<kFn == Fn::Add || kFn == Fn::Mul, uint64_t, int64_t>;
  if (whole) return total_per_row ? fold_rows<kFn, Whole, Whole> : fold_columns<kFn, Whole, Whole>;
  return total_per_row ? fold_rows<kFn, float, double> : fold_columns<kFn, float, double>;
}

FoldLoop* find_fold_loop(Fn fn, bool whole, bool total_per_row) {
  switch (fn) {
    case Fn::Add: return fold<Fn::Add>(whole, total_per_row);
    case Fn::Mul: return fold<Fn::Mul>(whole, total_per_row);
    case Fn::Max: return fold<Fn::Max>(whole, total_per_row);
    default: return fold<Fn::Min>(whole, total_per_row);
  }
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(find_fold_loop);

FoldLoop* fold_loop(ir::Fn fn, bool whole, bool total_per_row) {
  return HWY_DYNAMIC_DISPATCH(find_fold_loop)(fn, whole, total_per_row);
}

}  // namespace impel::cpu
#endif
