// The functions that `Op::Map` applies to each element.
#pragma once
#include <array>
#include <string_view>

#include "base/number.h"

namespace impel::ir {

enum class Fn : uint8_t {
  Copy,
  Cast,
  Neg,
  Abs,
  Relu,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  Sigmoid,
  Gelu,
  GeluTanh,
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,
  Remainder,
  Pow,
  Max,  ///< Also "or".
  Min,  ///< Also "and".
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Where,
  RandomBits,  ///< (key, counter) -> i64, by `random_bits`.
  Uniform,     ///< (key, counter) -> f32, by `random_uniform`.
};

/// The types that a function takes. All its operands share one, but for `Where`'s condition.
enum class Takes : uint8_t { Anything, Numbers, Floats, I64 };

/// The type that a function gives.
enum class Gives : uint8_t { Same, Bool, F32, Chosen };

struct FnInfo {
  std::string_view name;
  int arity;
  Takes takes;
  Gives gives = Gives::Same;
};

[[nodiscard]] const FnInfo& info(Fn fn);

using Arguments = std::array<Number, 3>;

/// The meaning of `fn`, worked in f64 or i64, for operands of type `from` and a result of `to`.
/// The result is wrapped or rounded to `to`, except that f32 keeps f64's digits.
[[nodiscard]] Number evaluate(Fn fn, const Arguments& x, DType from, DType to);

/// What a reduction by `Add`, `Mul`, `Max` or `Min` gives for no elements.
[[nodiscard]] Number identity_of(Fn fn, DType dtype);

}  // namespace impel::ir
