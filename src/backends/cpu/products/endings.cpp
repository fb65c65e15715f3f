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

/// Calls `visit(row, column, count)` for each vector of the strip.
template <class Visit>
HWY_INLINE void for_vectors(Strip strip, const Visit& visit) {
  const int64_t rest = strip.columns.size() % kLanes;
  const int64_t end = strip.columns.end - rest;
  for (int64_t i = 0; i < strip.height; ++i) {
    for (int64_t j = strip.columns.begin; j < end; j += kLanes) visit(i, j, kLanes);
  }
  for (int64_t i = 0; i < strip.height && rest > 0; ++i) visit(i, end, rest);
}

template <class F>
HWY_INLINE void apply(float* result, Strip strip, F f) {
  for_vectors(strip, [&](int64_t row, int64_t column, int64_t count) HWY_ATTR {
    float* const at = result + strip.rows[row] + column;
    store_first(f(load_first(d, at, count)), d, at, count);
  });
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

HWY_INLINE void store_bytes(Vector x, uint8_t* to, int64_t count) {
  // Adding 2^23 leaves a small whole number in the low bits.
  const auto whole = hn::BitCast(kIntegers, x + hn::Set(d, 0x1p23F));
  const auto bytes = hn::DemoteTo(kBytes, hn::And(whole, hn::Set(kIntegers, 255)));
  if (count == kLanes) return hn::StoreU(bytes, kBytes, to);
  std::array<uint8_t, kLanes> few;
  hn::StoreU(bytes, kBytes, few.data());
  std::memcpy(to, few.data(), count);
}

/// The byte, as a float. That of a NaN is 0.
HWY_INLINE Vector round_to_byte(Vector x, const Requantization::Rounding& how) {
  x = within(hn::Set(d, how.bounds.least), hn::Set(d, how.bounds.most), x);
  x = nearest(d, x / hn::Set(d, how.to.scale)) + hn::Set(d, how.to.zero);
  return hn::IfThenElseZero(x > hn::Zero(d), hn::Min(x, hn::Set(d, 255)));
}

template <bool kAdds>
HWY_INLINE void requantize_as(const Requantization how, const float* sums, const int64_t* sum_rows,
                              Strip strip) {
  sums -= strip.columns.begin;
  for_vectors(strip, [&](int64_t row, int64_t column, int64_t count) HWY_ATTR {
    const int64_t at = strip.rows[row] + column;
    const Vector real =
        hn::MulAdd(load_first(d, sums + sum_rows[row] + column, count),
                   load_first(d, how.scales + column, count), load_first(d, how.bias + column, count));
    Vector byte = round_to_byte(real, how.rounding);
    if constexpr (kAdds) {
      const Vector other = load_bytes(how.addend + at, count) - hn::Set(d, how.addend_scale.zero);
      const Vector sum =
          hn::MulAdd(byte - hn::Set(d, how.rounding.to.zero), hn::Set(d, how.rounding.to.scale),
                     other * hn::Set(d, how.addend_scale.scale));
      byte = round_to_byte(sum, how.sum_rounding);
    }
    store_bytes(byte, how.result + at, count);
  });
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
