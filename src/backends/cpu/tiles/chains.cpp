#include "backends/cpu/tiles/chains.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tiles/chains.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using ir::Fn;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kD;
constexpr int64_t kWidth = hn::MaxLanes(kD);

// So many vectors can be passed in registers.
using Wide = std::make_index_sequence<kChainBlock / kLaneBlock>;
using Narrow = std::make_index_sequence<1>;

template <size_t>
using Held = V;

template <size_t... kJ>
HWY_INLINE void go_to(const Link* link, const Lanes* lanes, int64_t at, Held<kJ>... held) {
  using Code = void(const Link*, const Lanes*, int64_t, Held<kJ>...);
  reinterpret_cast<Code*>(link->code[sizeof...(kJ) == 1])(link, lanes, at, held...);
}

template <class F>
constexpr int kArity = std::is_invocable_v<F, V>      ? 1
                       : std::is_invocable_v<F, V, V> ? 2
                                                      : 3;

template <class F, int kFromLast>
HWY_INLINE V apply_to(const std::array<const float*, 3>& from, int64_t offset, V held) {
  const auto operand = [&](int i) HWY_ATTR {
    return (kFromLast >> i & 1) != 0 ? held : hn::LoadU(kD, from[i] + offset);
  };
  if constexpr (kArity<F> == 1) return F{}(operand(0));
  if constexpr (kArity<F> == 2) return F{}(operand(0), operand(1));
  if constexpr (kArity<F> == 3) return F{}(operand(0), operand(1), operand(2));
}

template <class F, int kFromLast, size_t... kJ>
void run_link(const Link* link, const Lanes* lanes, int64_t at, Held<kJ>... held) {
  std::array<const float*, 3> from{};
  IMPEL_UNROLL for (int i = 0; i < kArity<F>; ++i) {
    const Lanes& operand = lanes[link->args[i]];
    from[i] = reinterpret_cast<const float*>(operand.data) + (at & operand.mask);
  }
  ((held = apply_to<F, kFromLast>(from, kJ * kWidth, held)), ...);
  if (link->out >= 0) {
    float* const to = reinterpret_cast<float*>(const_cast<std::byte*>(lanes[link->out].data)) + at;
    (hn::StoreU(held, kD, to + kJ * kWidth), ...);
  }
  go_to<kJ...>(link + 1, lanes, at, held...);
}

template <size_t... kJ>
void end_link(const Link* /*link*/, const Lanes* /*lanes*/, int64_t /*at*/, Held<kJ>... /*held*/) {}

template <class F, int kFromLast, size_t... kJ>
LinkCode code_for(std::index_sequence<kJ...> /*wide*/) {
  return {reinterpret_cast<void (*)()>(run_link<F, kFromLast, kJ...>),
          reinterpret_cast<void (*)()>(run_link<F, kFromLast, 0>)};
}

template <size_t... kJ>
LinkCode end_code(std::index_sequence<kJ...> /*wide*/) {
  return {reinterpret_cast<void (*)()>(end_link<kJ...>), reinterpret_cast<void (*)()>(end_link<0>)};
}

template <class F>
const LinkCodes* codes(F /*function*/) {
  static const LinkCodes all = []<int... kFromLast>(std::integer_sequence<int, kFromLast...>) {
    return LinkCodes{code_for<F, kFromLast>(Wide())...};
  }(std::make_integer_sequence<int, 1 << kArity<F>>());
  return &all;
}

HWY_INLINE V all(float value) { return hn::Set(kD, value); }

HWY_INLINE V one_if(hn::Mask<Floats> holds) { return hn::IfThenElseZero(holds, all(1)); }

// NaN if either is, and `b` if they are equal. x86's own give `b` in both cases.
template <bool kLarger>
HWY_INLINE V extreme(V a, V b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::IfThenElse(hn::IsNaN(a), a, kLarger ? hn::Max(a, b) : hn::Min(a, b));
#else
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), kLarger ? a > b : a < b), a, b);
#endif
}

// Floats beyond an i32 are multiples of 256, but those beyond an i64 become its greatest value.
template <bool kSigned>
HWY_INLINE V to_byte(V a) {
  const hn::RebindToSigned<Floats> integers;
  a = hn::IfThenElse(hn::Ge(a, all(0x1p63F)), all(-1), a);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // For NaN and for what is out of range, it gives a multiple of 256.
  hn::Vec<decltype(integers)> whole;
  asm("vcvttps2dq %1, %0" : "=v"(whole.raw) : "v"(a.raw));
#else
  const auto whole = hn::ConvertTo(integers, hn::IfThenElseZero(hn::Abs(a) < all(0x1p31F), a));
#endif
  return hn::ConvertTo(kD, kSigned ? hn::ShiftRight<24>(hn::ShiftLeft<24>(whole))
                                   : hn::And(whole, hn::Set(integers, 255)));
}

const LinkCodes* find_codes(Fn fn) {
  switch (fn) {
    case Fn::Copy: return codes([](V a) HWY_ATTR { return a; });
    case Fn::Neg: return codes([](V a) HWY_ATTR { return hn::Neg(a); });
    case Fn::Abs: return codes([](V a) HWY_ATTR { return hn::Abs(a); });
    case Fn::Relu: return codes([](V a) HWY_ATTR { return hn::IfThenZeroElse(a < all(0), a); });
    case Fn::Round: return codes([](V a) HWY_ATTR { return nearest(kD, a); });
    case Fn::Sqrt: return codes([](V a) HWY_ATTR { return hn::Sqrt(a); });
    case Fn::Add: return codes([](V a, V b) HWY_ATTR { return a + b; });
    case Fn::Sub: return codes([](V a, V b) HWY_ATTR { return a - b; });
    case Fn::Mul: return codes([](V a, V b) HWY_ATTR { return a * b; });
    case Fn::Div: return codes([](V a, V b) HWY_ATTR { return a / b; });
    case Fn::Max: return codes([](V a, V b) HWY_ATTR { return extreme<true>(a, b); });
    case Fn::Min: return codes([](V a, V b) HWY_ATTR { return extreme<false>(a, b); });
    case Fn::Equal: return codes([](V a, V b) HWY_ATTR { return one_if(hn::Eq(a, b)); });
    case Fn::Less: return codes([](V a, V b) HWY_ATTR { return one_if(hn::Lt(a, b)); });
    case Fn::LessEqual: return codes([](V a, V b) HWY_ATTR { return one_if(hn::Le(a, b)); });
    case Fn::Where:
      return codes([](V holds, V a, V b) HWY_ATTR { return hn::IfThenElse(holds > all(0), a, b); });
    default: return nullptr;
  }
}

const LinkCodes* find_extra_codes(Extra op) {
  switch (op) {
    case Extra::ProductPlus:
      return codes([](V a, V b, V c) HWY_ATTR { return hn::MulAdd(a, b, c); });
    case Extra::ProductMinus:
      return codes([](V a, V b, V c) HWY_ATTR { return hn::MulSub(a, b, c); });
    case Extra::MinusProduct:
      return codes([](V a, V b, V c) HWY_ATTR { return hn::NegMulAdd(a, b, c); });
    case Extra::ToU8: return codes([](V a) HWY_ATTR { return to_byte<false>(a); });
    case Extra::ToI8: return codes([](V a) HWY_ATTR { return to_byte<true>(a); });
    case Extra::End: break;
  }
  static const LinkCodes end{end_code(Wide())};
  return &end;
}

template <size_t... kJ>
HWY_INLINE void start_chain(std::index_sequence<kJ...> /*vectors*/, const Link* links,
                            const Lanes* lanes, int64_t at) {
  go_to<kJ...>(links, lanes, at, (static_cast<void>(kJ), hn::Zero(kD))...);
}

void run_chain(const Link* links, const Lanes* lanes, int64_t count,
               std::span<const float* const> ahead) {
  constexpr int64_t kBlock = Wide::size() * kWidth;
  int64_t at = 0;
  for (; at + kBlock <= count; at += kBlock) {
    for (const float* array : ahead) {
      IMPEL_UNROLL for (int64_t i = 0; i < kBlock; i += kLaneBlock)
          __builtin_prefetch(array + at + i);
    }
    start_chain(Wide(), links, lanes, at);
  }
  for (; at < count; at += kWidth) start_chain(Narrow(), links, lanes, at);
}

ChainLoop* find_chain_loop() { return run_chain; }

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(find_codes);
HWY_EXPORT(find_extra_codes);
HWY_EXPORT(find_chain_loop);

const LinkCodes* link_codes(ir::Fn fn) { return HWY_DYNAMIC_DISPATCH(find_codes)(fn); }

const LinkCodes* link_codes(Extra op) { return HWY_DYNAMIC_DISPATCH(find_extra_codes)(op); }

ChainLoop* chain_loop() { return HWY_DYNAMIC_DISPATCH(find_chain_loop)(); }

}  // namespace impel::cpu
#endif
