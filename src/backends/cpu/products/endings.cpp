#include "backends/cpu/products/endings.h"

#include "backends/cpu/simd/targets.h"

#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/endings.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr hn::RebindToSigned<Tag> kIntegers;
constexpr hn::Rebind<uint8_t, Tag> kBytes;
constexpr int64_t kLanes = hn::MaxLanes(d);

template <class F>
HWY_INLINE void apply(float* result, Strip strip, F f) {
  const int64_t rest = strip.columns.size() % kLanes;
  const int64_t end = strip.columns.end - rest;
  for (int64_t i = 0; i < strip.height; ++i) {
    float* const row = result + strip.rows[i];
    for (int64_t j = strip.columns.begin; j < end; j += kLanes) {
      hn::StoreU(f(hn::LoadU(d, row + j)), d, row + j);
    }
    if (rest > 0) store_first(f(load_first(d, row + end, rest)), d, row + end, rest);
  }
}

void activate_strip(Activation activation, float* result, Strip strip) {
  switch (activation) {
    case Activation::None: return;
    case Activation::Silu:
      return apply(result, strip, [](Vector x) HWY_ATTR { return x * vector_sigmoid(d, x); });
    case Activation::Gelu:
      return apply(result, strip, [](Vector x) HWY_ATTR { return vector_gelu(d, x); });
    case Activation::GeluTanh:
      return apply(result, strip, [](Vector x) HWY_ATTR { return vector_gelu_tanh(d, x); });
  }
}

HWY_INLINE Vector load_bytes(const uint8_t* from, int64_t count) {
  std::array<uint8_t, kLanes> few{};
  if (count < kLanes) from = static_cast<uint8_t*>(std::memcpy(few.data(), from, count));
  return hn::ConvertTo(d, hn::PromoteTo(kIntegers, hn::LoadU(kBytes, from)));
}

/// Adding it rounds a small number to a whole one, which is then in the low bits.
constexpr float kRounder = 0x1.8p23F;

HWY_INLINE void store_bytes(Vector rounded, int32_t zero, uint8_t* to, int64_t count) {
  const hn::RebindToUnsigned<Tag> words;
  const auto bytes = hn::TruncateTo(kBytes, hn::BitCast(words, rounded) + hn::Set(words, zero));
  if (count == kLanes) return hn::StoreU(bytes, kBytes, to);
  std::array<uint8_t, kLanes> few;
  hn::StoreU(bytes, kBytes, few.data());
  std::memcpy(to, few.data(), count);
}

/// So many steps of the scale, plus `kRounder`.
HWY_INLINE Vector in_steps(Vector x, const Requantization::Rounding& how) {
  const Vector steps = x / hn::Set(d, how.to.scale);
  return within(hn::Set(d, how.steps.least), hn::Set(d, how.steps.most), steps) +
         hn::Set(d, kRounder);
}

/// Of `kCount` vectors side by side, since each is a long chain of steps that wait for the last.
template <bool kAdds, int kCount>
HWY_INLINE void requantize_vectors(const Requantization& how, const float* sums, int64_t row,
                                   int64_t column, int64_t count) {
  Vector x[kCount];
  IMPEL_UNROLL for (int j = 0; j < kCount; ++j) {
    const int64_t at = column + j * kLanes;
    x[j] = load_first(d, sums + at, count);
    if (how.offsets != nullptr) x[j] -= load_first(d, how.offsets + at, count);
    x[j] = in_steps(hn::MulAdd(x[j], load_first(d, how.scales + at, count),
                               load_first(d, how.bias + at, count)),
                    how.rounding);
  }
  IMPEL_UNROLL for (int j = 0; j < kCount && kAdds; ++j) {
    const Vector other = load_bytes(how.addend + row + column + j * kLanes, count) -
                         hn::Set(d, how.addend_scale.zero);
    x[j] = in_steps(hn::MulAdd(x[j] - hn::Set(d, kRounder), hn::Set(d, how.rounding.to.scale),
                               other * hn::Set(d, how.addend_scale.scale)),
                    how.sum_rounding);
  }
  const auto zero = static_cast<int32_t>((kAdds ? how.sum_rounding : how.rounding).to.zero);
  IMPEL_UNROLL for (int j = 0; j < kCount; ++j) {
    store_bytes(x[j], zero, how.result + row + column + j * kLanes, count);
  }
}

template <bool kAdds>
HWY_INLINE void requantize_as(const Requantization how, const float* sums, const int64_t* sum_rows,
                              Strip strip) {
  constexpr int kAtOnce = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  const auto [begin, end] = strip.columns;
  for (int64_t i = 0; i < strip.height; ++i) {
    const float* const row = sums + (sum_rows[i] - begin);
    int64_t j = begin;
    for (; j + kAtOnce * kLanes <= end; j += kAtOnce * kLanes) {
      requantize_vectors<kAdds, kAtOnce>(how, row, strip.rows[i], j, kLanes);
    }
    for (; j < end; j += kLanes) {
      requantize_vectors<kAdds, 1>(how, row, strip.rows[i], j, std::min(end - j, kLanes));
    }
  }
}

void requantize_strip(const Requantization& how, const float* sums, const int64_t* sum_rows,
                      Strip strip) {
  if (how.addend != nullptr) return requantize_as<true>(how, sums, sum_rows, strip);
  requantize_as<false>(how, sums, sum_rows, strip);
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(activate_strip);
HWY_EXPORT(requantize_strip);

void activate(Activation activation, float* result, const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(activate_strip)(activation, result, strip);
}

void requantize(const Requantization& how, const float* sums, const int64_t* sum_rows,
                const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(requantize_strip)(how, sums, sum_rows, strip);
}

}  // namespace impel::cpu
#endif
