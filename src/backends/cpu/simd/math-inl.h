// Functions of f32 vectors, within 2 ulp everywhere: NaN, infinities and subnormals included.
// Highway's own turn NaN and overflow into finite numbers, which would hide a diverged run.
// The polynomials are minimax fits. This header is compiled once for each SIMD target.
#if defined(IMPEL_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef IMPEL_SIMD_MATH_INL_H
#undef IMPEL_SIMD_MATH_INL_H
#else
#define IMPEL_SIMD_MATH_INL_H
#endif

#include "backends/cpu/simd/targets.h"

#include <hwy/highway.h>

#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

/// first + rest[0] x + rest[1] x^2 + ...
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> polynomial(D d, [[maybe_unused]] hn::Vec<D> x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(d, first);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, first));
  }
}

/// Keeps a NaN in `x` on every target.
template <class D>
HWY_INLINE hn::Vec<D> at_most(D d, hn::Vec<D> x, float limit) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(hn::Set(d, limit), x);
#else
  return hn::IfThenElse(hn::Gt(x, hn::Set(d, limit)), hn::Set(d, limit), x);
#endif
}

/// Keeps a NaN in `x`. x86's own give their second operand if it is NaN, or equal to the first.
template <class V>
HWY_INLINE V within(V least, V most, V x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(most, hn::Max(least, x));
#else
  x = hn::IfThenElse(least > x, least, x);
  return hn::IfThenElse(most < x, most, x);
#endif
}

/// The nearest whole number, and of two the even one.
template <class D>
HWY_INLINE hn::Vec<D> nearest([[maybe_unused]] D d, hn::Vec<D> x) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, __builtin_rintf(hn::GetLane(x)));
#else
  return hn::Round(x);
#endif
}

/// For `x` from -104 to 89, or NaN.
template <class D>
HWY_INLINE hn::Vec<D> exp_in_range(D d, hn::Vec<D> x) {
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n and leaves it in the low bits.
  const auto rounder = hn::Set(d, 0x1.8p23F);
  const auto shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const auto n = hn::Sub(shifted, rounder);
  const auto r = hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), x));
  auto exp_r = polynomial(d, r, 1.0F, 1.0F, 0.49999994F, 0.166665211F, 0.0416682661F, 0.0083686756F,
                          0.00138207432F);
#if HWY_TARGET == HWY_AVX3
  asm("vscalefps %2, %1, %0" : "=v"(exp_r.raw) : "v"(exp_r.raw), "v"(n.raw));
  return exp_r;
#else
  // 2^n goes in as two factors, because alone it may lie outside the normal range.
  const hn::RebindToSigned<D> di;
  const auto biased = hn::Sub(hn::BitCast(di, shifted), hn::Set(di, 0x4b400000 - 2 * 127));
  const auto half = hn::ShiftRight<1>(biased);
  exp_r = hn::Mul(exp_r, hn::BitCast(d, hn::ShiftLeft<23>(half)));
  return hn::Mul(exp_r, hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(biased, half))));
#endif
}

/// For `x` up to 89, or NaN.
template <class D>
HWY_INLINE hn::Vec<D> exp_without_overflow(D d, hn::Vec<D> x) {
  // Lanes that vanish compute e^0 instead, as underflow is slow on many cores.
  const auto vanishes = hn::Lt(x, hn::Set(d, -104.0F));
  return hn::IfThenZeroElse(vanishes, exp_in_range(d, hn::IfThenZeroElse(vanishes, x)));
}

template <class D>
HWY_INLINE hn::Vec<D> vector_exp(D d, hn::Vec<D> x) {
  return exp_without_overflow(d, at_most(d, x, 89.0F));
}

template <class D>
HWY_INLINE hn::Vec<D> vector_log(D d, hn::Vec<D> x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<D> di;
  const auto subnormal = hn::Lt(x, hn::Set(d, Limits::min()));
  const auto normal = hn::IfThenElse(subnormal, hn::Mul(x, hn::Set(d, 0x1p23F)), x);

  // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto root_half = hn::Set(di, 0x3f3504f3);
  const auto bits = hn::Sub(hn::BitCast(di, normal), root_half);
  const auto n = hn::Sub(hn::ConvertTo(d, hn::ShiftRight<23>(bits)),
                         hn::IfThenElseZero(subnormal, hn::Set(d, 23.0F)));
  const auto mantissa = hn::Add(hn::And(bits, hn::Set(di, 0x7fffff)), root_half);
  const auto f = hn::Sub(hn::BitCast(d, mantissa), hn::Set(d, 1.0F));
  const auto series =
      polynomial(d, f, -0.499999881F, 0.333333254F, -0.250016004F, 0.200019985F, -0.166087568F,
                 0.141812652F, -0.13244839F, 0.129081726F, -0.0762190744F);
  const auto small = hn::MulAdd(hn::Mul(f, f), series, hn::Mul(n, hn::Set(d, kLn2Low)));
  auto result = hn::MulAdd(n, hn::Set(d, kLn2High), hn::Add(f, small));

  result = hn::IfThenElse(hn::Lt(x, hn::Set(d, Limits::infinity())), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, -Limits::infinity()), result);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Set(d, Limits::quiet_NaN()), result);
}

template <class D>
HWY_INLINE hn::Vec<D> vector_tanh(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1.0F);
  const auto a = at_most(d, hn::Abs(x), 10.0F);  // From here on, the result rounds to 1.
  const auto z = hn::Mul(a, a);
  const auto series =
      polynomial(d, z, -0.333332837F, 0.133314863F, -0.0537431724F, 0.0206497088F, -0.00571620278F);
  const auto near = hn::MulAdd(hn::Mul(a, z), series, a);
  const auto far =
      hn::Sub(one, hn::Div(hn::Set(d, 2.0F), hn::Add(exp_in_range(d, hn::Add(a, a)), one)));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, hn::Set(d, 0.625F)), near, far), x);
}

template <class D>
HWY_INLINE hn::Vec<D> vector_erf(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1.0F);
  const auto a = at_most(d, hn::Abs(x), 4.0F);  // From here on, the result rounds to 1.
  const auto series = polynomial(d, hn::Mul(a, a), 0.128379166F, -0.376126289F, 0.112836182F,
                                 -0.026855126F, 0.00519073382F, -0.000803076138F, 7.92036808e-05F);
  const auto near = hn::MulAdd(a, series, a);
  const auto log_erfc = polynomial(d, hn::Sub(a, one), -1.84960556F, -2.63896298F, -0.843168676F,
                                   -0.0412792936F, 0.0094845295F, -0.00150612753F, 9.6969874e-05F);
  const auto far = hn::Sub(one, exp_in_range(d, log_erfc));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, one), near, far), x);
}

template <class D>
HWY_INLINE hn::Vec<D> vector_sigmoid(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1.0F);
  // exp(-|x|) cannot overflow, and keeps the small side's digits.
  const auto small = exp_without_overflow(d, hn::Or(x, hn::SignBit(d)));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one) / (small + one);
}

template <class D>
HWY_INLINE hn::Vec<D> vector_gelu(D d, hn::Vec<D> x) {
  const auto root_half = hn::Set(d, static_cast<float>(1 / std::numbers::sqrt2));
  return x * hn::Set(d, 0.5F) * (vector_erf(d, x * root_half) + hn::Set(d, 1.0F));
}

template <class D>
HWY_INLINE hn::Vec<D> vector_gelu_tanh(D d, hn::Vec<D> x) {
  // (1 + tanh u) / 2 is sigmoid(2 u), and this is 2 sqrt(2 / pi).
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto twice_u =
      x * polynomial(d, x * x, static_cast<float>(kSlope), static_cast<float>(0.044715 * kSlope));
  return x * vector_sigmoid(d, twice_u);
}

}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
