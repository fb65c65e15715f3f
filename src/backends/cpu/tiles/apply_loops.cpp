#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tiles/apply_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/tiles/lanes.h"
#include "base/half.h"
#include "base/random_bits.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using ir::Fn;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kD;
constexpr int64_t kWidth = hn::MaxLanes(kD);

// One argument of a loop, held by value so that the stores cannot be thought to change it.
template <class T>
class Reader {
 public:
  explicit Reader(const Lanes& lanes)
      : data_(reinterpret_cast<const T*>(lanes.data)), mask_(lanes.mask) {}
  [[nodiscard]] const T* at(int64_t i) const { return data_ + (i & mask_); }

 private:
  const T* data_;
  int64_t mask_;
};

// Real lanes, a vector at a time.

template <class F, class... Readers>
HWY_INLINE void map_vectors(std::byte* out, int64_t count, F f, Readers... in) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kWidth) {
    hn::StoreU(f(hn::LoadU(kD, in.at(i))...), kD, reinterpret_cast<float*>(out) + i);
  }
}

template <class F>
ApplyLoop* vectors(F /*function*/) {
  return [](std::byte* out, const Lanes* args, int64_t count) HWY_ATTR {
    using R = Reader<float>;
    if constexpr (std::is_invocable_v<F, V>) {
      map_vectors(out, count, F{}, R(args[0]));
    } else {
      map_vectors(out, count, F{}, R(args[0]), R(args[1]));
    }
  };
}

// Lanes of either kind, a block at a time. Vectorising is left to the compiler, which can mix the
// widths of lanes freely.

template <class F, class... Readers>
HWY_INLINE void map_blocks(std::byte* out, int64_t count, F f, Readers... in) {
  auto* results = reinterpret_cast<decltype(f(*in.at(0)...))*>(out);
  for (int64_t i = 0; i < count; i += kLaneBlock) {
#pragma omp simd
    for (int64_t lane = 0; lane < kLaneBlock; ++lane) results[i + lane] = f(in.at(i)[lane]...);
  }
}

template <class... In, class F>
ApplyLoop* blocks(F /*function*/) {
  return [](std::byte* out, const Lanes* args, int64_t count) HWY_ATTR {
    [&]<size_t... I>(std::index_sequence<I...>) HWY_ATTR {
      map_blocks(out, count, F{}, Reader<In>(args[I])...);
    }(std::index_sequence_for<In...>{});
  };
}

HWY_INLINE V number(double value) { return hn::Set(kD, static_cast<float>(value)); }

HWY_INLINE V truth(hn::Mask<Floats> holds) { return hn::IfThenElseZero(holds, number(1)); }

HWY_INLINE V log1p(V x) {
  // The quotient undoes the rounding of 1 + x.
  const V rounded = x + number(1);
  const V corrected = vector_log(kD, rounded) * (x / (rounded - number(1)));
  return hn::IfThenElse(hn::Or(hn::Eq(rounded, number(1)), hn::Eq(x, number(kInfinity))), x,
                        corrected);
}

// Highway's sine and cosine hold only for moderate arguments, so the C library takes the others.
template <bool kSine>
HWY_INLINE V circular(V x) {
  if (hn::AllTrue(kD, hn::And(hn::Lt(hn::Abs(x), number(30000)), hn::Ne(x, number(0))))) {
    return kSine ? hn::Sin(kD, x) : hn::Cos(kD, x);
  }
  std::array<float, kWidth> lanes;
  hn::StoreU(x, kD, lanes.data());
  for (float& lane : lanes) lane = kSine ? std::sin(lane) : std::cos(lane);
  return hn::LoadU(kD, lanes.data());
}

// Division with remainder has no vector form, and too many edges to write twice.
template <Fn kFn>
ApplyLoop* by_definition(bool whole) {
  if (whole) {
    return blocks<int64_t, int64_t>([](int64_t a, int64_t b) {
      return evaluate(kFn, {Number::from_whole(a), Number::from_whole(b)}, DType::I64, DType::I64)
          .whole();
    });
  }
  return blocks<float, float>([](float a, float b) {
    const ir::Arguments x{Number::from_real(a), Number::from_real(b)};
    return static_cast<float>(evaluate(kFn, x, DType::F32, DType::F32).real());
  });
}

ApplyLoop* real_loop(Fn fn) {
  switch (fn) {
    case Fn::Cast: return blocks<float>([](float a) { return saturate_to_whole(a); });
    case Fn::Floor: return blocks<float>([](float a) { return __builtin_floorf(a); });
    case Fn::Ceil: return blocks<float>([](float a) { return __builtin_ceilf(a); });
    case Fn::Exp: return vectors([](V a) HWY_ATTR { return vector_exp(kD, a); });
    case Fn::Log: return vectors([](V a) HWY_ATTR { return vector_log(kD, a); });
    case Fn::Log1p: return vectors([](V a) HWY_ATTR { return log1p(a); });
    case Fn::Sin: return vectors([](V a) HWY_ATTR { return circular<true>(a); });
    case Fn::Cos: return vectors([](V a) HWY_ATTR { return circular<false>(a); });
    case Fn::Tanh: return vectors([](V a) HWY_ATTR { return vector_tanh(kD, a); });
    case Fn::Erf: return vectors([](V a) HWY_ATTR { return vector_erf(kD, a); });
    case Fn::Sigmoid: return vectors([](V a) HWY_ATTR { return vector_sigmoid(kD, a); });
    case Fn::Gelu: return vectors([](V a) HWY_ATTR { return vector_gelu(kD, a); });
    case Fn::GeluTanh: return vectors([](V a) HWY_ATTR { return vector_gelu_tanh(kD, a); });
    case Fn::Pow: return blocks<float, float>([](float a, float b) { return std::pow(a, b); });
    // Highway's own "not equal" is false for NaN.
    case Fn::NotEqual:
      return vectors([](V a, V b) HWY_ATTR { return truth(hn::Not(hn::Eq(a, b))); });
    default: return nullptr;
  }
}

ApplyLoop* whole_loop(Fn fn) {
  using S = int64_t;
  using U = uint64_t;  // For arithmetic that wraps.
  switch (fn) {
    case Fn::Copy: return blocks<S>([](S a) { return a; });
    case Fn::Cast: return blocks<S>([](S a) { return static_cast<float>(a); });
    case Fn::Neg: return blocks<U>([](U a) { return -a; });
    case Fn::Abs: return blocks<U>([](U a) { return static_cast<S>(a) < 0 ? -a : a; });
    case Fn::Relu: return blocks<S>([](S a) { return a < 0 ? 0 : a; });
    case Fn::Add: return blocks<U, U>([](U a, U b) { return a + b; });
    case Fn::Sub: return blocks<U, U>([](U a, U b) { return a - b; });
    case Fn::Mul: return blocks<U, U>([](U a, U b) { return a * b; });
    case Fn::Pow: return by_definition<Fn::Pow>(true);
    case Fn::Max: return blocks<S, S>([](S a, S b) { return a > b ? a : b; });
    case Fn::Min: return blocks<S, S>([](S a, S b) { return a < b ? a : b; });
    case Fn::Equal: return blocks<S, S>([](S a, S b) { return a == b ? 1.0F : 0.0F; });
    case Fn::NotEqual: return blocks<S, S>([](S a, S b) { return a != b ? 1.0F : 0.0F; });
    case Fn::Less: return blocks<S, S>([](S a, S b) { return a < b ? 1.0F : 0.0F; });
    case Fn::LessEqual: return blocks<S, S>([](S a, S b) { return a <= b ? 1.0F : 0.0F; });
    case Fn::Where:
      return blocks<float, S, S>([](float holds, S a, S b) { return holds != 0 ? a : b; });
    case Fn::RandomBits: return blocks<U, U>([](U key, U n) { return random_bits(key, n); });
    case Fn::Uniform: return blocks<U, U>([](U key, U n) { return random_uniform(key, n); });
    default: return nullptr;
  }
}

ApplyLoop* find_apply_loop(Fn fn, bool whole) {
  if (fn == Fn::FloorDiv) return by_definition<Fn::FloorDiv>(whole);
  if (fn == Fn::Remainder) return by_definition<Fn::Remainder>(whole);
  return whole ? whole_loop(fn) : real_loop(fn);
}

template <class T>
ApplyLoop* wrap_to() {
  return blocks<int64_t>([](int64_t a) { return int64_t{static_cast<T>(a)}; });
}

ApplyLoop* find_narrow_loop(DType dtype) {
  switch (dtype) {
    case DType::Bool: return vectors([](V a) HWY_ATTR { return truth(hn::Not(a == number(0))); });
    case DType::U8: return wrap_to<uint8_t>();
    case DType::I8: return wrap_to<int8_t>();
    case DType::I32: return wrap_to<int32_t>();
    case DType::F16: return blocks<float>([](float a) { return widen_f16(narrow_f16(a)); });
    case DType::BF16: return blocks<float>([](float a) { return widen_bf16(narrow_bf16(a)); });
    default: return nullptr;
  }
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(find_apply_loop);
HWY_EXPORT(find_narrow_loop);

ApplyLoop* apply_loop(ir::Fn fn, bool whole) {
  return HWY_DYNAMIC_DISPATCH(find_apply_loop)(fn, whole);
}

ApplyLoop* narrow_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_narrow_loop)(dtype); }

}  // namespace impel::cpu
#endif
