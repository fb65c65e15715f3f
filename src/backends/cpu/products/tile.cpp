#include "backends/cpu/products/tile.h"

#include "backends/cpu/simd/targets.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/tile.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/partial-inl.h"

// Arrays of vectors become registers only if every loop over them is unrolled.
#define IMPEL_UNROLL _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Three quarters of the registers hold sums, and the rest one row of b and one element of a.
constexpr int kSums = kRegisters * 3 / 4;
constexpr int kMostVectors = kSums / kTileRows;
constexpr int kDotColumns = 4;

template <int kRows, int kVectors>
HWY_INLINE void clear(Vector (&sums)[kRows][kVectors]) {
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void prefetch_result(const Tile& tile) {
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch(tile.c + tile.c_rows[i] + j, 1);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void store(const Vector (&sums)[kRows][kVectors], const Tile& tile, int64_t last,
                      bool accumulate) {
  // Copied, or each vector store would make the compiler read them again.
  float* const c = tile.c;
  const int64_t* const c_rows = tile.c_rows;
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    float* const row = c + c_rows[i];
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) {
      const int64_t count = j == kVectors - 1 ? last : kLanes;
      Vector sum = sums[i][j];
      if (accumulate) sum = hn::Add(sum, load_first(d, row + j * kLanes, count));
      store_first(sum, d, row + j * kLanes, count);
    }
  }
}

template <int kRows, int kVectors, bool kPerColumn>
void outer_tile(const Tile& tile) {
  prefetch_result<kRows, kVectors>(tile);
  Vector sums[kRows][kVectors];
  clear(sums);
  const float* a[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = tile.a + tile.a_rows[i];
  const int64_t a_step = tile.a_step;
  const int64_t b_step = tile.b_step;

  for (const Segment& segment : tile.segments) {
    int64_t a_at = segment.a;
    const float* b_row = tile.b + segment.b;
    for (int64_t k = segment.depth;; a_at += a_step, b_row += b_step) {
      // Keeps one index for all rows. GCC would derive pointers from it, in more instructions.
      asm("" : "+r"(a_at));
      Vector b[kVectors];
      IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = hn::LoadU(d, b_row + j * kLanes);
      IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
        const Vector x =
            kPerColumn ? load_first(d, a[i] + a_at, tile.columns) : hn::Set(d, a[i][a_at]);
        IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] =
            hn::MulAdd(x, b[j], sums[i][j]);
      }
      if (--k == 0) break;
    }
  }

  // The common cases get code without branches.
  const int64_t last = tile.columns - (kVectors - 1) * kLanes;
  if (last < kLanes) return store(sums, tile, last & (kLanes - 1), tile.accumulate);
  if (tile.accumulate) return store(sums, tile, kLanes, true);
  store(sums, tile, kLanes, false);
}

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void store_totals(const Vector (&sums)[kDotColumns], float* c, int64_t count,
                             bool accumulate) {
  IMPEL_UNROLL for (int j = 0; j < kDotColumns; ++j) {
    if (j < count) c[j] = hn::GetLane(sums[j]) + (accumulate ? c[j] : 0);
  }
}

#else

/// Adds up the groups of four lanes.
template <class D>
HWY_INLINE hn::Vec128<float> fold(D, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return fold(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

HWY_INLINE Vector add_interleaved(Vector x, Vector y) {
  return hn::Add(hn::InterleaveLower(d, x, y), hn::InterleaveUpper(d, x, y));
}

/// Sums the lanes of four vectors at once, in a third of the instructions that it takes one by one.
HWY_INLINE void store_totals(const Vector (&sums)[kDotColumns], float* c, int64_t count,
                             bool accumulate) {
  const hn::Full128<float> four;
  auto totals = fold(
      d, add_interleaved(add_interleaved(sums[0], sums[2]), add_interleaved(sums[1], sums[3])));
  if (accumulate) totals = hn::Add(totals, load_first(four, c, count));
  store_first(totals, four, c, count);
}

#endif

/// Adds the products of `count` elements, from `k` on, to the sums.
template <int kRows>
HWY_INLINE void dot_step(const float* const (&a)[kRows], const float* const (&b)[kDotColumns],
                         int64_t k, int64_t count, Vector (&sums)[kRows][kDotColumns]) {
  Vector x[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) x[i] = load_first(d, a[i] + k, count);
  IMPEL_UNROLL for (int j = 0; j < kDotColumns; ++j) {
    const Vector y = load_first(d, b[j] + k, count);
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] = hn::MulAdd(x[i], y, sums[i][j]);
  }
}

template <int kRows>
void dot_tile(const DotTile& arguments) {
  const DotTile tile = arguments;
  const float* a[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = tile.a.at(i, 0);

  for (int64_t column = 0; column < tile.columns; column += kDotColumns) {
    const float* b[kDotColumns];
    IMPEL_UNROLL for (int j = 0; j < kDotColumns; ++j) {
      b[j] = tile.b.at(0, std::min(column + j, tile.columns - 1));
    }
    Vector sums[kRows][kDotColumns];
    clear(sums);
    int64_t k = 0;
    for (; k + kLanes <= tile.depth; k += kLanes) dot_step(a, b, k, kLanes, sums);
    if (k < tile.depth) dot_step(a, b, k, tile.depth % kLanes, sums);
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
      store_totals(sums[i], tile.c.at(i, column), tile.columns - column, tile.accumulate);
    }
  }
}

/// Each height, less one, at which the sums of so many vectors a row fit the registers.
template <int kVectors>
constexpr auto kHeights =
    std::make_integer_sequence<int, std::min(kSums / kVectors, kMostTileRows)>();

template <int kVectors, bool kPerColumn = false, int... kIndex>
constexpr KernelsByHeight<Tile> outer_kernels(std::integer_sequence<int, kIndex...>) {
  if constexpr (kVectors <= kMostVectors) {
    return {sizeof...(kIndex), {outer_tile<kIndex + 1, kVectors, kPerColumn>...}};
  } else {
    return {};
  }
}

template <int... kIndex>
constexpr KernelsByHeight<DotTile> dot_kernels(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {dot_tile<kIndex + 1>...}};
}

constexpr TileKernels kKernels{
    .lanes = kLanes,
    .most_columns = kMostVectors * kLanes,
    .outer = {outer_kernels<1>(kHeights<1>), outer_kernels<2>(kHeights<2>),
              outer_kernels<3>(kHeights<3>), outer_kernels<4>(kHeights<4>)},
    .per_column = outer_kernels<1, true>(kHeights<1>),
    .dot = dot_kernels(kHeights<kDotColumns>),
};

const TileKernels* kernel_table() { return &kKernels; }

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(kernel_table);

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(kernel_table)(); }

}  // namespace impel::cpu
#endif
