#include "backends/cpu/products/pack.h"

#include "backends/cpu/simd/targets.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/products/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/pack.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
constexpr Tag d;
constexpr int64_t kLanes = hn::MaxLanes(d);

void copy_elements(Matrix from, int64_t rows, int64_t columns, Rows to) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) *to.at(i, j) = *from.at(i, j);
  }
}

HWY_INLINE void copy_rows(Matrix from, int64_t rows, int64_t columns, Rows to) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* source = from.at(i, 0);
    float* target = to.at(i, 0);
    int64_t j = 0;
    for (; j + kLanes <= columns; j += kLanes) hn::StoreU(hn::LoadU(d, source + j), d, target + j);
    if (j < columns)
      store_first(load_first(d, source + j, columns - j), d, target + j, columns - j);
  }
}

#if HWY_TARGET == HWY_SCALAR

template <class D>
void transpose(D, Matrix from, int64_t rows, int64_t columns, Rows to) {
  copy_elements(from, rows, columns, to);
}

#else

/// Fills a vector with groups of four floats that lie `stride` apart. Loads do this for less than
/// the shuffles across groups that a transpose would otherwise need.
template <class D>
HWY_INLINE hn::Vec<D> load_groups(D tag, const float* from, [[maybe_unused]] int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_groups(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                       load_groups(half, from, stride));
  }
}

/// Writes one vector to each of four rows.
template <class D>
HWY_INLINE void transpose_four_rows(D tag, const float* from, int64_t stride, Rows to) {
  const auto v0 = load_groups(tag, from, 4 * stride);
  const auto v1 = load_groups(tag, from + stride, 4 * stride);
  const auto v2 = load_groups(tag, from + 2 * stride, 4 * stride);
  const auto v3 = load_groups(tag, from + 3 * stride, 4 * stride);
  const auto low02 = hn::InterleaveLower(tag, v0, v2);
  const auto low13 = hn::InterleaveLower(tag, v1, v3);
  const auto high02 = hn::InterleaveUpper(tag, v0, v2);
  const auto high13 = hn::InterleaveUpper(tag, v1, v3);
  hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, to.at(0, 0));
  hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, to.at(1, 0));
  hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, to.at(2, 0));
  hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, to.at(3, 0));
}

/// For four rows or more. Ragged ends are covered by stepping back and writing some places twice.
template <class D>
void transpose(D tag, Matrix from, int64_t rows, int64_t columns, Rows to) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  if (columns >= kWidth) {
    for (int64_t next = 0; next < columns; next += kWidth) {
      const int64_t j = std::min(next, columns - kWidth);
      for (int64_t row = 0; row < rows; row += 4) {
        const int64_t i = std::min(row, rows - 4);
        transpose_four_rows(tag, from.at(0, j) + i, from.strides.column, to.from(i, j));
      }
    }
  } else if constexpr (kWidth > 4) {
    transpose(hn::Half<D>(), from, rows, columns, to);
  } else {
    copy_elements(from, rows, columns, to);
  }
}

#endif

void copy_any(Matrix from, int64_t rows, int64_t columns, Rows to) {
  if (from.strides.column == 1) return copy_rows(from, rows, columns, to);
  if (from.strides.row == 1 && rows >= 4) return transpose(d, from, rows, columns, to);
  copy_elements(from, rows, columns, to);
}

/// Packs whole panels of a matrix whose rows are contiguous.
void pack_rows(Matrix from, int64_t depth, int64_t panels, int64_t width, float* to) {
  // So many rows are read side by side: few enough for the hardware to prefetch each.
  constexpr int64_t kStreams = 8;
  for (int64_t k = 0; k < depth; k += kStreams) {
    const int64_t rows = std::min(kStreams, depth - k);
    for (int64_t panel = 0; panel < panels; ++panel) {
      const Matrix source = from.from(k, panel * width);
      const Rows target{to + (panel * depth + k) * width, width};
      if (width != kTileRows) {
        copy_rows(source, rows, width, target);
        continue;
      }
      for (int64_t i = 0; i < rows; ++i) {
        std::memcpy(target.at(i, 0), source.at(i, 0), kTileRows * sizeof(float));
      }
    }
  }
}

void pack_any(Matrix from, int64_t depth, int64_t columns, int64_t width, float* to) {
  int64_t j = 0;
  if (from.strides.column == 1) {
    pack_rows(from, depth, columns / width, width, to);
    j = columns / width * width;
  }
  for (; j < columns; j += width) {
    const Rows panel{to + j * depth, width};
    const int64_t count = std::min(width, columns - j);
    // What a dirty workspace holds may be subnormal, and slow to multiply.
    if (count % kLanes != 0 && width % kLanes == 0) {
      for (int64_t k = 0; k < depth; ++k) {
        hn::StoreU(hn::Zero(d), d, panel.at(k, count / kLanes * kLanes));
      }
    }
    copy_any(from.from(0, j), depth, count, panel);
  }
}

template <class T>
HWY_INLINE void pair_any(const T* from, int64_t rows, int64_t columns, int16_t* to) {
  const bool is_odd = columns % 2 != 0;
  const int64_t run = is_odd ? columns : rows * columns;
  for (const T* const end = from + rows * columns; from != end; from += run, to += run) {
#pragma omp simd
    for (int64_t i = 0; i < run; ++i) to[i] = static_cast<int16_t>(static_cast<int32_t>(from[i]));
    if (is_odd) to++[run] = 0;
  }
}

void pair_floats(const float* from, int64_t rows, int64_t columns, int16_t* to) {
  pair_any(from, rows, columns, to);
}

void pair_unsigned(const uint8_t* from, int64_t rows, int64_t columns, int16_t* to) {
  pair_any(from, rows, columns, to);
}

void pair_signed(const int8_t* from, int64_t rows, int64_t columns, int16_t* to) {
  pair_any(from, rows, columns, to);
}

bool moderate_any(const float* x, int64_t count) {
  // The others then overflow, and give NaN when multiplied by zero.
  const auto up = hn::Set(d, 0x1p28F);
  hn::Vec<Tag> zeros[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    IMPEL_UNROLL for (int j = 0; j < 4; ++j) {
      zeros[j] = hn::MulAdd(hn::LoadU(d, x + i + j * kLanes) * up, hn::Zero(d), zeros[j]);
    }
  }
  auto zero = zeros[0] + zeros[1] + zeros[2] + zeros[3];
  for (; i < count; i += kLanes)
    zero = hn::MulAdd(load_first(d, x + i, count - i) * up, hn::Zero(d), zero);
  return hn::AllFalse(d, hn::IsNaN(zero));
}

void add_any(const float* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto sum = hn::Add(load_first(d, from + i, count - i), load_first(d, to + i, count - i));
    store_first(sum, d, to + i, count - i);
  }
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(copy_any);
HWY_EXPORT(pack_any);
HWY_EXPORT(pair_floats);
HWY_EXPORT(pair_unsigned);
HWY_EXPORT(pair_signed);
HWY_EXPORT(moderate_any);
HWY_EXPORT(add_any);

void copy_matrix(Matrix from, int64_t rows, int64_t columns, Rows to) {
  HWY_DYNAMIC_DISPATCH(copy_any)(from, rows, columns, to);
}

void pack_panels(Matrix from, int64_t depth, int64_t columns, int64_t width, float* to) {
  HWY_DYNAMIC_DISPATCH(pack_any)(from, depth, columns, width, to);
}

void pair_up(const float* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(pair_floats)(from, rows, columns, reinterpret_cast<int16_t*>(to));
}

void pair_up(const uint8_t* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(pair_unsigned)(from, rows, columns, reinterpret_cast<int16_t*>(to));
}

void pair_up(const int8_t* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(pair_signed)(from, rows, columns, reinterpret_cast<int16_t*>(to));
}

bool are_moderate(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(moderate_any)(x, count);
}

void add_floats(const float* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(add_any)(from, count, to);
}

}  // namespace impel::cpu
#endif
