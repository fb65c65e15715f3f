#include "backends/cpu/products/tile.h"

#include "backends/cpu/simd/targets.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/tile.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using Integers = hn::RebindToSigned<Tag>;
constexpr Tag d;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Three quarters of the registers hold sums, and the rest one row of b and one element of a.
constexpr int kSums = kRegisters * 3 / 4;
constexpr int kMostVectors = kSums / kTileRows;
constexpr int kDotColumns = 4;

template <class V, int kRows, int kVectors>
HWY_INLINE void clear(V (&sums)[kRows][kVectors]) {
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(hn::DFromV<V>());
  }
}

template <int kRows, int kVectors>
HWY_INLINE void prefetch_result(const Tile& tile) {
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch(tile.c + tile.c_rows[i] + j, 1);
    }
  }
  for (const ptrdiff_t distance : tile.companions) {
    const char* const start = reinterpret_cast<const char*>(tile.c) + distance;
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
      IMPEL_UNROLL for (int j = 0; j < kVectors * kLanes; j += 16) {
        __builtin_prefetch(start + (tile.c_rows[i] + j) * int64_t{sizeof(float)}, 0, 2);
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void store(const Vector (&sums)[kRows][kVectors], const Tile& tile, float* const c,
                      int64_t last, bool accumulate) {
  // Copied, or each vector store would make the compiler read it again.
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

/// Adds what starts at `row_of(i)` to each row, whose last vector has `last` lanes.
template <int kRows, int kVectors, class RowOf>
HWY_INLINE void add_rows(Vector (&sums)[kRows][kVectors], int64_t last, const RowOf& row_of) {
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    const float* const row = row_of(i);
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[i][j] += load_first(d, row + j * kLanes, j == kVectors - 1 ? last : kLanes);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void store_ended(Vector (&sums)[kRows][kVectors], const Tile& tile, int64_t column,
                            int64_t last) {
  const Ending& ending = *tile.ending;
  const int64_t* const c_rows = tile.c_rows;
  float* const c = tile.c + column;
  column += tile.first_column;
  if (tile.accumulate) add_rows(sums, last, [&](int i) { return c + c_rows[i]; });
  if (ending.bias != nullptr) add_rows(sums, last, [&](int) { return ending.bias + column; });
  if (ending.addend != nullptr) {
    add_rows(sums, last, [&](int i) { return ending.addend + c_rows[i] + column; });
  }
  const Vector least = hn::Set(d, ending.bounds.least);
  const Vector most = hn::Set(d, ending.bounds.most);
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = within(least, most, sums[i][j]);
  }
  store(sums, tile, c, last, false);
}

/// The sum of the products of each lane's two halves.
HWY_INLINE hn::Vec<Integers> multiply_pairs(hn::Vec<Integers> x, hn::Vec<Integers> y) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const hn::Repartition<int16_t, Integers> halves;
  auto unused = hn::Zero(Integers());
  return hn::ReorderWidenMulAccumulate(Integers(), hn::BitCast(halves, x), hn::BitCast(halves, y),
                                       hn::Zero(Integers()), unused);
#else
  const auto low = [](auto v) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
  return hn::Add(hn::Mul(low(x), low(y)), hn::Mul(hn::ShiftRight<16>(x), hn::ShiftRight<16>(y)));
#endif
}

template <Elements kElements>
using Sums = std::conditional_t<kElements == Elements::Shorts || kElements == Elements::Bytes,
                                hn::Vec<Integers>, Vector>;

template <Elements kElements>
HWY_INLINE Sums<kElements> multiply_add(Vector x, Vector y, Sums<kElements> sum) {
  if constexpr (kElements == Elements::Floats) sum = hn::MulAdd(x, y, sum);
  if constexpr (kElements == Elements::Shorts) {
    sum = hn::Add(sum, multiply_pairs(hn::BitCast(Integers(), x), hn::BitCast(Integers(), y)));
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // Or GCC makes all the products first, and runs out of registers.
    asm("" : "+v"(sum.raw));
#endif
  }
#if HWY_TARGET == HWY_AVX3
  // A target of their own for two instructions would compile every SIMD file once more.
  if constexpr (kElements == Elements::Bytes) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
  }
  if constexpr (kElements == Elements::Halves) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
  }
#endif
  return sum;
}

HWY_INLINE Vector as_floats(Vector sum) { return sum; }
HWY_INLINE Vector as_floats(hn::Vec<Integers> sum) { return hn::ConvertTo(d, sum); }

template <int kRows, int kVectors, Elements kElements>
void outer_tile(const Tile& tile) {
  prefetch_result<kRows, kVectors>(tile);
  Sums<kElements> sums[kRows][kVectors];
  clear(sums);
  const float* a[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = tile.a + tile.a_rows[i];
  const int64_t a_step = tile.a_step;
  const int64_t b_step = tile.b_step;
  Ahead ahead = tile.ahead != nullptr ? *tile.ahead : Ahead(tile.b, 0, 1);

  for (const Segment& segment : tile.segments) {
    int64_t a_at = segment.a;
    const float* b_row = tile.b + segment.b;
    for (int64_t k = segment.depth;; a_at += a_step, b_row += b_step) {
      // Keeps one index for all rows. GCC would derive pointers from it, in more instructions.
      asm("" : "+r"(a_at));
      __builtin_prefetch(ahead.at, 0, 2);
      ahead.at += ahead.step;
      Vector b[kVectors];
      IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = hn::LoadU(d, b_row + j * kLanes);
      IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
        const Vector x = hn::Set(d, a[i][a_at]);
        IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = multiply_add<kElements>(x, b[j], sums[i][j]);
        }
      }
      if (--k == 0) break;
    }
  }
  if (tile.ahead != nullptr) tile.ahead->at = ahead.at;

  Vector results[kRows][kVectors];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) results[i][j] = as_floats(sums[i][j]);
  }
  // The common cases get code without branches.
  const int64_t last = tile.columns - (kVectors - 1) * kLanes;
  if constexpr (kElements == Elements::Floats) {
    if (tile.ending != nullptr) return store_ended(results, tile, 0, last);
  }
  if (last < kLanes) return store(results, tile, tile.c, last & (kLanes - 1), tile.accumulate);
  if (tile.accumulate) return store(results, tile, tile.c, kLanes, true);
  store(results, tile, tile.c, kLanes, false);
}

/// `kVectors` vectors of columns from `column` on, of which the last has `last` lanes.
template <int kRows, int kVectors>
HWY_INLINE void sum_columns(const Tile& tile, int64_t column, int64_t last) {
  Vector sums[kRows][kVectors];
  clear(sums);
  const float* a[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = tile.a + tile.a_rows[i] + column;
  for (const Segment& segment : tile.segments) {
    int64_t a_at = segment.a;
    const float* b_row = tile.b + segment.b + column;
    for (int64_t k = segment.depth;; a_at += tile.a_step, b_row += tile.b_step) {
      IMPEL_UNROLL for (int j = 0; j < kVectors; ++j) {
        const Vector b = hn::LoadU(d, b_row + j * kLanes);
        IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
          const Vector x =
              load_first(d, a[i] + a_at + j * kLanes, j == kVectors - 1 ? last : kLanes);
          sums[i][j] = hn::MulAdd(x, b, sums[i][j]);
        }
      }
      if (--k == 0) break;
    }
  }
  if (tile.ending != nullptr) return store_ended(sums, tile, column, last);
  store(sums, tile, tile.c + column, last, tile.accumulate);
}

template <int kRows>
void per_column_tile(const Tile& arguments) {
  const Tile tile = arguments;
  int64_t column = 0;
  for (; column + 2 * kLanes <= tile.columns; column += 2 * kLanes) {
    sum_columns<kRows, 2>(tile, column, kLanes);
  }
  for (; column < tile.columns; column += kLanes) {
    sum_columns<kRows, 1>(tile, column, tile.columns - column);
  }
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
                         int64_t k, int64_t count, int64_t ahead,
                         Vector (&sums)[kRows][kDotColumns]) {
  Vector x[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) x[i] = load_first(d, a[i] + k, count);
  IMPEL_UNROLL for (int j = 0; j < kDotColumns; ++j) {
    __builtin_prefetch(b[j] + k + ahead, 0, 2);
    const Vector y = load_first(d, b[j] + k, count);
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] = hn::MulAdd(x[i], y, sums[i][j]);
  }
}

template <int kRows>
void dot_tile(const DotTile& arguments) {
  const DotTile tile = arguments;
  const float* a[kRows];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = tile.a.at(i, 0);

  const int64_t ahead = kDotColumns * tile.b.strides.column;
  for (int64_t column = 0; column < tile.columns; column += kDotColumns) {
    const float* b[kDotColumns];
    IMPEL_UNROLL for (int j = 0; j < kDotColumns; ++j) {
      b[j] = tile.b.at(0, std::min(column + j, tile.columns - 1));
    }
    Vector sums[kRows][kDotColumns];
    clear(sums);
    int64_t k = 0;
    for (; k + kLanes <= tile.depth; k += kLanes) dot_step(a, b, k, kLanes, ahead, sums);
    if (k < tile.depth) dot_step(a, b, k, tile.depth % kLanes, ahead, sums);
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
      store_totals(sums[i], tile.c.at(i, column), tile.columns - column, tile.accumulate);
    }
  }
}

/// Adds `kDepth` rows of b from `k` on, and fetches as many that follow.
template <int kRows, int kDepth>
HWY_INLINE void stream_rows(const DotTile& tile, int64_t k, bool accumulate) {
  Vector x[kRows][kDepth];
  IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
    IMPEL_UNROLL for (int step = 0; step < kDepth; ++step) x[i][step] =
        hn::Set(d, *tile.a.at(i, k + step));
  }
  const int64_t ahead = kDepth * tile.b.strides.row;
  const auto add_columns = [&](int64_t column, int64_t count) HWY_ATTR {
    Vector sums[kRows];
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i) {
      sums[i] = accumulate ? load_first(d, tile.c.at(i, column), count) : hn::Zero(d);
    }
    IMPEL_UNROLL for (int step = 0; step < kDepth; ++step) {
      const float* const b = tile.b.data + (k + step) * tile.b.strides.row + column;
      __builtin_prefetch(b + ahead, 0, 2);
      const Vector y = load_first(d, b, count);
      IMPEL_UNROLL for (int i = 0; i < kRows; ++i) sums[i] = hn::MulAdd(x[i][step], y, sums[i]);
    }
    IMPEL_UNROLL for (int i = 0; i < kRows; ++i)
        store_first(sums[i], d, tile.c.at(i, column), count);
  };
  int64_t column = 0;
  for (; column + kLanes <= tile.columns; column += kLanes) add_columns(column, kLanes);
  if (column < tile.columns) add_columns(column, tile.columns % kLanes);
}

template <int kRows>
void streamed_tile(const DotTile& arguments) {
  constexpr int kDepth = 4;
  const DotTile tile = arguments;
  int64_t k = 0;
  for (; k + kDepth <= tile.depth; k += kDepth)
    stream_rows<kRows, kDepth>(tile, k, tile.accumulate || k > 0);
  for (; k < tile.depth; ++k) stream_rows<kRows, 1>(tile, k, tile.accumulate || k > 0);
}

/// Each height, less one, at which the sums of so many vectors a row fit the registers.
template <int kVectors>
constexpr auto kHeights =
    std::make_integer_sequence<int, std::min(kSums / kVectors, kMostTileRows)>();

template <int kVectors, Elements kElements, int... kIndex>
constexpr KernelsByHeight<Tile> outer_kernels(std::integer_sequence<int, kIndex...>) {
  if constexpr (kVectors <= kMostVectors) {
    return {sizeof...(kIndex), {outer_tile<kIndex + 1, kVectors, kElements>...}};
  } else {
    return {};
  }
}

template <Elements kElements>
constexpr std::array<KernelsByHeight<Tile>, 4> kOuterKernels{
    outer_kernels<1, kElements>(kHeights<1>), outer_kernels<2, kElements>(kHeights<2>),
    outer_kernels<3, kElements>(kHeights<3>), outer_kernels<4, kElements>(kHeights<4>)};

template <int... kIndex>
constexpr KernelsByHeight<Tile> per_column_kernels(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {per_column_tile<kIndex + 1>...}};
}

template <int... kIndex>
constexpr KernelsByHeight<DotTile> dot_kernels(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {dot_tile<kIndex + 1>...}};
}

constexpr TileKernels kKernels{
    .lanes = kLanes,
    .most_columns = kMostVectors * kLanes,
#if HWY_TARGET == HWY_AVX3
    .outer = {kOuterKernels<Elements::Floats>, kOuterKernels<Elements::Shorts>,
              kOuterKernels<Elements::Bytes>, kOuterKernels<Elements::Halves>},
#else
    .outer = {kOuterKernels<Elements::Floats>, kOuterKernels<Elements::Shorts>},
#endif
    .per_column = per_column_kernels(std::make_integer_sequence<int, kTileRows>()),
    .dot = dot_kernels(kHeights<kDotColumns>),
    .streamed = {2, {streamed_tile<1>, streamed_tile<2>}},
};

const TileKernels* kernel_table() { return &kKernels; }

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(kernel_table);

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(kernel_table)(); }

bool can_multiply(Elements elements) {
#if defined(__x86_64__)
  if (elements == Elements::Bytes && !__builtin_cpu_supports("avx512vnni")) return false;
  if (elements == Elements::Halves && !__builtin_cpu_supports("avx512bf16")) return false;
#endif
  return tile_kernels().for_columns(1, elements).most_rows > 0;
}

}  // namespace impel::cpu
#endif
