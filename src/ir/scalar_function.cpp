#include "ir/scalar_function.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/random_bits.h"

namespace impel::ir {
namespace {

constexpr auto kFunctions = std::to_array<FnInfo>({
    {"copy", 1, Takes::Anything},
    {"cast", 1, Takes::Anything, Gives::Chosen},
    {"neg", 1, Takes::Numbers},
    {"abs", 1, Takes::Numbers},
    {"relu", 1, Takes::Numbers},
    {"floor", 1, Takes::Floats},
    {"ceil", 1, Takes::Floats},
    {"round", 1, Takes::Floats},
    {"sqrt", 1, Takes::Floats},
    {"exp", 1, Takes::Floats},
    {"log", 1, Takes::Floats},
    {"log1p", 1, Takes::Floats},
    {"sin", 1, Takes::Floats},
    {"cos", 1, Takes::Floats},
    {"tanh", 1, Takes::Floats},
    {"erf", 1, Takes::Floats},
    {"sigmoid", 1, Takes::Floats},
    {"gelu", 1, Takes::Floats},
    {"gelu_tanh", 1, Takes::Floats},
    {"add", 2, Takes::Numbers},
    {"subtract", 2, Takes::Numbers},
    {"multiply", 2, Takes::Numbers},
    {"divide", 2, Takes::Floats},
    {"floor_divide", 2, Takes::Numbers},
    {"remainder", 2, Takes::Numbers},
    {"pow", 2, Takes::Numbers},
    {"maximum", 2, Takes::Anything},
    {"minimum", 2, Takes::Anything},
    {"equal", 2, Takes::Anything, Gives::Bool},
    {"not_equal", 2, Takes::Anything, Gives::Bool},
    {"less", 2, Takes::Anything, Gives::Bool},
    {"less_equal", 2, Takes::Anything, Gives::Bool},
    {"where", 3, Takes::Anything},
    {"random_bits", 2, Takes::I64},
    {"uniform", 2, Takes::I64, Gives::F32},
});
static_assert(kFunctions.size() == static_cast<size_t>(Fn::Uniform) + 1);

double real_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double real_function(Fn fn, double a, double b) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  switch (fn) {
    case Fn::Neg: return -a;
    case Fn::Abs: return std::fabs(a);
    case Fn::Relu: return a < 0 ? 0 : a;
    case Fn::Floor: return std::floor(a);
    case Fn::Ceil: return std::ceil(a);
    case Fn::Round: return std::nearbyint(a);
    case Fn::Sqrt: return std::sqrt(a);
    case Fn::Exp: return std::exp(a);
    case Fn::Log: return std::log(a);
    case Fn::Log1p: return std::log1p(a);
    case Fn::Sin: return std::sin(a);
    case Fn::Cos: return std::cos(a);
    case Fn::Tanh: return std::tanh(a);
    case Fn::Erf: return std::erf(a);
    case Fn::Sigmoid: return 1 / (1 + std::exp(-a));
    case Fn::Gelu: return a / 2 * std::erfc(-a / sqrt2);
    case Fn::GeluTanh:
      return a / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (a + 0.044715 * a * a * a)));
    case Fn::Add: return a + b;
    case Fn::Sub: return a - b;
    case Fn::Mul: return a * b;
    case Fn::Div: return a / b;
    case Fn::FloorDiv: {
      if (b == 0) return a / b;
      // Taking the remainder away first keeps a quotient just under a whole number from rounding
      // up.
      const double rest = std::fmod(a, b);
      const double quotient = std::nearbyint((a - rest) / b);
      if (rest != 0 && (rest < 0) != (b < 0)) return quotient - 1;
      return quotient == 0 ? std::copysign(0, a / b) : quotient;
    }
    case Fn::Remainder: return real_remainder(a, b);
    case Fn::Pow: return std::pow(a, b);
    case Fn::Max: return std::isnan(a) || a > b ? a : b;
    case Fn::Min: return std::isnan(a) || a < b ? a : b;
    default: fail<InternalError>("{} is not a function of floats", info(fn).name);
  }
}

uint64_t whole_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) power *= square;
    square *= square;
  }
  return power;
}

// Unsigned, so that overflow wraps.
uint64_t whole_function(Fn fn, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const auto rounded_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (fn) {
    case Fn::Neg: return -ua;
    case Fn::Abs: return a < 0 ? -ua : ua;
    case Fn::Relu: return std::max<int64_t>(a, 0);
    case Fn::Add: return ua + ub;
    case Fn::Sub: return ua - ub;
    case Fn::Mul: return ua * ub;
    // Dividing the lowest number by -1 would trap, as dividing by zero would.
    case Fn::FloorDiv: return b == 0 || b == -1 ? ua * ub : a / b - (rounded_up() ? 1 : 0);
    case Fn::Remainder: return b == 0 || b == -1 ? 0 : a % b + (rounded_up() ? b : 0);
    case Fn::Pow: return whole_power(a, b);
    case Fn::Max: return std::max(a, b);
    case Fn::Min: return std::min(a, b);
    case Fn::RandomBits: return random_bits(ua, ub);
    default: fail<InternalError>("{} is not a function of integers", info(fn).name);
  }
}

template <class T>
bool compare(Fn fn, T a, T b) {
  if (fn == Fn::Equal) return a == b;
  if (fn == Fn::NotEqual) return a != b;
  return fn == Fn::Less ? a < b : a <= b;
}

}  // namespace

const FnInfo& info(Fn fn) { return kFunctions.at(static_cast<size_t>(fn)); }

Number evaluate(Fn fn, const Arguments& x, DType from, DType to) {
  if (fn == Fn::Copy) return x[0];
  if (fn == Fn::Cast) return convert(x[0], from, to);
  if (fn == Fn::Where) return x[0].whole() != 0 ? x[1] : x[2];
  if (fn == Fn::Uniform) return Number::from_real(random_uniform(x[0].whole(), x[1].whole()));
  if (info(fn).gives == Gives::Bool) {
    const bool holds = is_float(from) ? compare(fn, x[0].real(), x[1].real())
                                      : compare(fn, x[0].whole(), x[1].whole());
    return Number::from_whole(holds ? 1 : 0);
  }
  const Number exact =
      is_float(from) ? Number::from_real(real_function(fn, x[0].real(), x[1].real()))
                     : Number::from_whole(
                           static_cast<int64_t>(whole_function(fn, x[0].whole(), x[1].whole())));
  return to == DType::F32 || to == DType::I64 ? exact : convert(exact, from, to);
}

Number identity_of(Fn fn, DType dtype) {
  if (fn == Fn::Add || fn == Fn::Mul) return number_of(fn == Fn::Add ? 0 : 1, dtype);
  const bool lowest = fn == Fn::Max;
  switch (dtype) {
    case DType::Bool: return Number::from_whole(lowest ? 0 : 1);
    case DType::U8: return Number::from_whole(lowest ? 0 : UINT8_MAX);
    case DType::I8: return Number::from_whole(lowest ? INT8_MIN : INT8_MAX);
    case DType::I32: return Number::from_whole(lowest ? INT32_MIN : INT32_MAX);
    default: return number_of(lowest ? -kInfinity : kInfinity, dtype);
  }
}

}  // namespace impel::ir
