// Loads and stores of a vector's first lanes, which touch no memory beyond them.
// This header is compiled once for each SIMD target.
#if defined(IMPEL_SIMD_PARTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef IMPEL_SIMD_PARTIAL_INL_H
#undef IMPEL_SIMD_PARTIAL_INL_H
#else
#define IMPEL_SIMD_PARTIAL_INL_H
#endif

#include "backends/cpu/simd/targets.h"

#include <hwy/highway.h>

// Arrays of vectors become registers only if every loop over them is unrolled.
#define IMPEL_UNROLL _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The other lanes are zero. `count` is positive, and may exceed the vector's size.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const float* from, int64_t count) {
  if (count >= static_cast<int64_t>(hn::Lanes(d))) return hn::LoadU(d, from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#else
  float lanes[hn::MaxLanes(d)];
  for (int i = 0; i < static_cast<int>(hn::MaxLanes(d)); ++i) lanes[i] = i < count ? from[i] : 0;
  return hn::LoadU(d, lanes);
#endif
}

/// `count` is positive, and may exceed the vector's size.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, float* to, int64_t count) {
  if (count >= static_cast<int64_t>(hn::Lanes(d))) return hn::StoreU(v, d, to);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#else
  float lanes[hn::MaxLanes(d)];
  hn::StoreU(v, d, lanes);
  for (int i = 0; i < static_cast<int>(hn::MaxLanes(d)) - 1; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
