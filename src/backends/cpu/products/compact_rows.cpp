#include "backends/cpu/products/compact_rows.h"

#include "backends/cpu/simd/targets.h"

#include <algorithm>

#include "base/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/compact_rows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using ir::Coding;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr hn::RebindToSigned<Tag> kIntegers;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kGroup = ir::kCodingGroup;
constexpr int kVectors = kGroup / kLanes;

template <class T>
HWY_INLINE auto load_widened(const uint8_t* codes, int index) {
  const hn::Rebind<T, Tag> narrow;
  return hn::PromoteTo(kIntegers, hn::LoadU(narrow, reinterpret_cast<const T*>(codes) + index));
}

/// One group's weights, before they are scaled.
template <Coding kCoding>
HWY_INLINE void decode(const uint8_t* codes, Vector (&values)[kVectors]) {
  IMPEL_UNROLL for (int v = 0; v < (kCoding == Coding::Int4 ? kVectors / 2 : kVectors); ++v) {
    if constexpr (kCoding == Coding::Bf16) {
      values[v] = hn::BitCast(d, hn::ShiftLeft<16>(load_widened<uint16_t>(codes, v * kLanes)));
    } else if constexpr (kCoding == Coding::Int8) {
      values[v] = hn::ConvertTo(d, load_widened<int8_t>(codes, v * kLanes));
    } else {
      const auto both = load_widened<uint8_t>(codes, v * kLanes);
      const auto middle = hn::Set(kIntegers, 8);
      values[v] = hn::ConvertTo(d, hn::Sub(hn::And(both, hn::Set(kIntegers, 15)), middle));
      values[v + kVectors / 2] = hn::ConvertTo(d, hn::Sub(hn::ShiftRight<4>(both), middle));
    }
  }
}

template <Coding kCoding>
HWY_INLINE Vector scale_of(const CompactRows& weights, int64_t group) {
  return hn::Set(d, kCoding == Coding::Bf16 ? 1 : widen_bf16(weights.scales[group]));
}

/// One row of weights by `kCount` rows of x.
template <Coding kCoding, int kCount>
HWY_INLINE void multiply_row(const CompactRows& weights, int64_t row, const float* x, Rows c) {
  constexpr int64_t kGroupBytes = ir::group_bytes(kCoding);
  // The hardware's own prefetching stops at each page, and then too few loads are under way.
  constexpr int64_t kAheadBytes = 2048;
  const int64_t groups = weights.depth / kGroup;
  Vector sums[kCount];
  IMPEL_UNROLL for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(d);
  for (int64_t group = row * groups; group < (row + 1) * groups; ++group, x += kGroup) {
    const uint8_t* codes = weights.codes + group * kGroupBytes;
    __builtin_prefetch(codes + kAheadBytes);
    Vector values[kVectors];
    decode<kCoding>(codes, values);
    const Vector scale = scale_of<kCoding>(weights, group);
    IMPEL_UNROLL for (int i = 0; i < kCount; ++i) {
      const float* const from = x + i * weights.depth;
      Vector sum = hn::Mul(values[0], hn::LoadU(d, from));
      IMPEL_UNROLL for (int v = 1; v < kVectors; ++v) {
        sum = hn::MulAdd(values[v], hn::LoadU(d, from + v * kLanes), sum);
      }
      sums[i] = hn::MulAdd(sum, scale, sums[i]);
    }
  }
  IMPEL_UNROLL for (int i = 0; i < kCount; ++i) {
    *c.at(i, row) = hn::GetLane(hn::SumOfLanes(d, sums[i]));
  }
}

template <Coding kCoding>
void multiply_coded(CompactRows weights, Range rows, const float* x, int64_t count, Rows c) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t i = 0; i < count;) {
      const float* const from = x + i * weights.depth;
      const int64_t now = count - i >= 4 ? 4 : std::min<int64_t>(count - i, 2);
      if (now == 4) multiply_row<kCoding, 4>(weights, row, from, c.from(i, 0));
      if (now == 2) multiply_row<kCoding, 2>(weights, row, from, c.from(i, 0));
      if (now == 1) multiply_row<kCoding, 1>(weights, row, from, c.from(i, 0));
      i += now;
    }
  }
}

template <Coding kCoding>
void widen_coded(CompactRows weights, Range rows, Range columns, Rows to) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; column += kGroup) {
      const int64_t group = (row * weights.depth + column) / kGroup;
      Vector values[kVectors];
      decode<kCoding>(weights.codes + group * ir::group_bytes(kCoding), values);
      const Vector scale = scale_of<kCoding>(weights, group);
      IMPEL_UNROLL for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(hn::Mul(values[v], scale), d,
                   to.at(row - rows.begin, column - columns.begin + v * kLanes));
      }
    }
  }
}

void multiply_any(const CompactRows& weights, Range rows, const float* x, int64_t count, Rows c) {
  switch (weights.coding) {
    case Coding::Bf16: return multiply_coded<Coding::Bf16>(weights, rows, x, count, c);
    case Coding::Int8: return multiply_coded<Coding::Int8>(weights, rows, x, count, c);
    case Coding::Int4: return multiply_coded<Coding::Int4>(weights, rows, x, count, c);
  }
}

void widen_any(const CompactRows& weights, Range rows, Range columns, Rows to) {
  switch (weights.coding) {
    case Coding::Bf16: return widen_coded<Coding::Bf16>(weights, rows, columns, to);
    case Coding::Int8: return widen_coded<Coding::Int8>(weights, rows, columns, to);
    case Coding::Int4: return widen_coded<Coding::Int4>(weights, rows, columns, to);
  }
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(multiply_any);
HWY_EXPORT(widen_any);

void multiply_compact(const CompactRows& weights, Range rows, const float* x, int64_t count,
                      Rows c) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(weights, rows, x, count, c);
}

void widen_compact(const CompactRows& weights, Range rows, Range columns, Rows to) {
  HWY_DYNAMIC_DISPATCH(widen_any)(weights, rows, columns, to);
}

}  // namespace impel::cpu
#endif
