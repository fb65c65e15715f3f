#include "conformance/table.h"

namespace impel::test {
namespace {

constexpr auto kSpecials = static_cast<int64_t>(kSpecialFloats.size());
constexpr DType kTypes[] = {DType::Bool, DType::U8,  DType::I8,   DType::I32,
                            DType::I64,  DType::F16, DType::BF16, DType::F32};

struct Unary {
  std::string name;
  Tensor (*op)(const Tensor&);
  Flags flags;
  double low = -6;
};

const Unary kUnaries[] = {
    {"negate", [](const Tensor& x) { return -x; }, kExact | kSignedZeros | kGoldenIntegers},
    {"abs", abs, kExact | kSignedZeros | kGoldenIntegers},
    {"sign", sign, kExact | kGoldenIntegers},
    {"square", square, kExact | kGoldenIntegers},
    {"floor", floor, kExact | kSignedZeros | kGoldenIntegers},
    {"ceil", ceil, kExact | kSignedZeros | kGoldenIntegers},
    {"round", round, kExact | kSignedZeros | kGoldenIntegers},
    {"sqrt", sqrt, kLastPlaces | kSignedZeros, 0.25},
    {"rsqrt", rsqrt, kLastPlaces, 0.25},
    {"exp", exp, kLastPlaces},
    {"log", log, kLastPlaces, 0.25},
    {"log1p", log1p, kLastPlaces, -0.75},
    {"sin", sin, kLastPlaces},
    {"cos", cos, kLastPlaces},
    {"tanh", tanh, kLastPlaces},
    {"erf", erf, kLastPlaces},
    {"sigmoid", sigmoid, kLastPlaces},
    {"logical_not", logical_not, kGoldenIntegers | kBools},
    {"is_nan", is_nan, kGoldenIntegers | kBools},
    {"is_finite", is_finite, kGoldenIntegers | kBools},
    {"relu", relu, kExact | kGoldenIntegers},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x); }, kLastPlaces},
    {"leaky_relu, steep", [](const Tensor& x) { return leaky_relu(x, 1.5); }, kLastPlaces},
    {"gelu", gelu, kPointwise},
    {"gelu_tanh", gelu_tanh, kPointwise},
    {"silu", silu, kPointwise},
    {"softplus", softplus, kPointwise},
};

void add_unaries(Table& t) {
  for (const Unary& unary : kUnaries) {
    const auto apply = [op = unary.op](Args x) { return op(x[0]); };
    const Flags plain = unary.flags & ~(kGoldenIntegers & ~kIntegers);
    t.add(unary.name, unary.flags | kGolden, {real({3, 5}, unary.low, 6)}, apply);
    t.add(unary.name + ", special values", plain | kGolden | kNoGradient, {special({kSpecials})},
          apply);
    t.add(unary.name + ", several tiles", plain, {real({5, 257}, unary.low, 6)}, apply);
    if (unary.low < -2) {
      t.add(unary.name + ", whole numbers", plain | kGolden | kIntegers | kNotSmooth, {whole({17})},
            apply);
    }
  }
  t.add("saturating functions, far out", kGolden | kPointwise, {real({17}, -120, 120)}, [](Args x) {
    return Tensors{tanh(x[0]),      sigmoid(x[0]), erf(x[0]),     gelu(x[0]),
                   gelu_tanh(x[0]), silu(x[0]),    softplus(x[0])};
  });
  t.add("exp, whole range", kLastPlaces | kNoGradient, {real({2003}, -104, 89)},
        [](Args x) { return exp(x[0]); });
  t.add("sin and cos, many turns", kPointwise | kOneType, {real({2003}, -1e5, 1e5)},
        [](Args x) { return Tensors{sin(x[0]), cos(x[0])}; });
  t.add("odd functions, near zero", kLastPlaces, {real({257}, -1e-3, 1e-3)},
        [](Args x) { return Tensors{log1p(x[0]), tanh(x[0]), erf(x[0]), sin(x[0])}; });
  t.add("roots and logarithms of integers", kGolden | kOneType | kLastPlaces,
        {indices({9}, 1, 100)},
        [](Args x) { return Tensors{sqrt(x[0]), rsqrt(x[0]), log(x[0]), log1p(x[0])}; });
}

struct Binary {
  std::string name;
  Tensor (*op)(const Operand&, const Operand&);
  Flags flags;
};

const Binary kBinaries[] = {
    {"add", operator+, kExact | kSignedZeros | kGoldenIntegers | kBools},
    {"subtract", operator-, kExact | kSignedZeros | kGoldenIntegers},
    {"multiply", operator*, kExact | kSignedZeros | kGoldenIntegers | kBools},
    {"divide", operator/, kLastPlaces | kSignedZeros | kGoldenIntegers},
    {"floor_divide", floor_divide, kLastPlaces | kGoldenIntegers},
    {"remainder", remainder, kLastPlaces | kGoldenIntegers},
    {"maximum", maximum, kExact | kGoldenIntegers | kBools},
    {"minimum", minimum, kExact | kGoldenIntegers | kBools},
    {"equal", operator==, kGoldenIntegers | kBools},
    {"not equal", operator!=, kGoldenIntegers | kBools},
    {"less", operator<, kGoldenIntegers | kBools},
    {"less or equal", operator<=, kGoldenIntegers | kBools},
    {"greater", operator>, kGoldenIntegers | kBools},
    {"greater or equal", operator>=, kGoldenIntegers | kBools},
    {"logical_and",
     [](const Operand& a, const Operand& b) { return logical_and(a.tensor, b.tensor); },
     kGoldenIntegers | kBools},
    {"logical_or",
     [](const Operand& a, const Operand& b) { return logical_or(a.tensor, b.tensor); },
     kGoldenIntegers | kBools},
};

void add_binaries(Table& t) {
  for (const Binary& binary : kBinaries) {
    const auto apply = [op = binary.op](Args x) { return op(x[0], x[1]); };
    const Flags plain = binary.flags & ~(kGoldenIntegers & ~kIntegers);
    t.add(binary.name, binary.flags, {real({2, 1, 3}), positive({2, 1})}, apply);
    t.add(binary.name + ", special values", plain | kGolden | kNoGradient,
          {special({kSpecials, 1}), special({kSpecials})}, apply);
    t.add(binary.name + ", several tiles", plain, {real({3, 259}), positive({3, 259})}, apply);
  }
  t.add("maximum and minimum, ties", kGolden | kExact | kNotSmooth, {whole({17}), whole({17})},
        [](Args x) { return Tensors{maximum(x[0], x[1]), minimum(x[0], x[1])}; });
  t.add("floor_divide and remainder, negative divisor", kGolden | kLastPlaces,
        {real({17}, -9, 9), real({17}, -3, -0.5)},
        [](Args x) { return Tensors{floor_divide(x[0], x[1]), remainder(x[0], x[1])}; });

  const auto multiply_add = [](Args x) { return x[0] * x[1] + x[0]; };
  const std::pair<Shape, Shape> shapes[] = {{{}, {}},
                                            {{1}, {1, 1}},
                                            {{0}, {1}},
                                            {{3, 0, 2}, {3, 1, 1}},
                                            {{9}, {}},
                                            {{17}, {17}},
                                            {{33, 1}, {65}},
                                            {{1031, 3}, {3}},
                                            {{1031, 3}, {1031, 1}},
                                            {{2, 1, 3, 1, 5, 1, 2}, {3, 1, 2, 1, 3, 1}},
                                            {{100'003}, {100'003}},
                                            {{7, 13, 33, 35}, {13, 1, 1}}};
  for (const auto& [a, b] : shapes) {
    t.add(fmt::format("broadcast {} with {}", to_string(a), to_string(b)), kIntegers,
          {positive(a), positive(b)}, multiply_add);
  }
}

void add_powers(Table& t) {
  const auto power = [](Args x) { return pow(x[0], x[1]); };
  t.add("pow", kGolden | kLastPlaces, {positive({3, 5}), real({5})}, power);
  t.add("pow, several tiles", kLastPlaces, {real({521}, 0.5, 4), real({521}, -7, 7)}, power);
  t.add("pow, special values", kGolden | kLastPlaces | kIntegers | kNoGradient,
        {special({kSpecials, 1}), special({kSpecials})}, power);
  t.add("pow, zero base or exponent", kGoldenIntegers | kLastPlaces | kNotSmooth,
        {whole({33}, 0, 3), whole({33}, 0, 4)}, power);
  t.add("pow, of a number", kGolden | kLastPlaces, {real({9})},
        [](Args x) { return pow(2.5, x[0]); });
  const auto whole_powers = [](Args x) {
    return Tensors{pow(x[0], 0), pow(x[0], 1), pow(x[0], 2), pow(x[0], 3), pow(x[0], 5)};
  };
  t.add("pow, to whole numbers", kGoldenIntegers | kPointwise, {real({9})}, whole_powers);
  const auto other_powers = [](Args x) {
    return Tensors{pow(x[0], 0.5), pow(x[0], -0.5), pow(x[0], -1), pow(x[0], -2), pow(x[0], 1.7)};
  };
  t.add("pow, to other numbers", kGolden | kPointwise, {positive({9})}, other_powers);
  t.add("pow, special values to numbers", kGolden | kPointwise | kNoGradient,
        {special({kSpecials})}, [](Args x) {
          return Tensors{pow(x[0], 0), pow(x[0], 2), pow(x[0], 3), pow(x[0], -1), pow(x[0], 1.7)};
        });
}

void add_numbers(Table& t) {
  t.add("whole numbers as operands", kGoldenIntegers | kLastPlaces, {positive({5})}, [](Args x) {
    return Tensors{x[0] + 3,          3 - x[0], x[0] * 3,         x[0] / 3,
                   3 / x[0],          x[0] > 1, maximum(x[0], 1), floor_divide(x[0], 3),
                   remainder(x[0], 3)};
  });
  t.add("real numbers as operands", kGoldenIntegers | kLastPlaces, {real({5})},
        [](Args x) { return Tensors{x[0] + 0.25, x[0] * 0.1, x[0] < 0.5, minimum(0.5, x[0])}; });
  // What a simplifier is tempted by. Most of it is wrong for NaN, an infinity or -0.
  t.add("identities, special values", kGolden | kExact | kSignedZeros | kIntegers | kNoGradient,
        {special({kSpecials})}, [](Args x) {
          const Tensor& a = x[0];
          return Tensors{a * 0, a * 1, a - 0,  0 - a,  a - a,  a / a,  0 / a,
                         a / 1, -(-a), a * -1, a == a, a != a, a <= a, logical_not(a < 1)};
        });
  t.add("clamp", kGoldenIntegers | kExact, {real({17})}, [](Args x) { return clamp(x[0], 0, 1); });
  t.add("clamp, at its bounds", kGolden | kExact | kNotSmooth, {whole({17})},
        [](Args x) { return clamp(x[0], -1, 1); });
  t.add("clamp, between tensors", kGolden | kExact,
        {real({3, 7}), real({7}, -1, 0), real({3, 1}, 0, 1)},
        [](Args x) { return clamp(x[0], x[1], x[2]); });
  t.add("clamp, crossed bounds", kGolden | kExact, {real({9})},
        [](Args x) { return clamp(x[0], 1, -1); });
  t.add("clamp, special values", kGolden | kExact | kNoGradient, {special({kSpecials})},
        [](Args x) { return clamp(x[0], -1.5, 20); });

  const auto choose = [](Args x) { return where(x[0], x[1], x[2]); };
  t.add("where", kGoldenIntegers | kBools | kExact, {mask({3, 1, 2}), real({4, 1}), real({2})},
        choose);
  t.add("where, several tiles", kAnyType | kExact, {mask({3, 259}), real({3, 259}), real({259})},
        choose);
  t.add("where, special values", kGolden | kExact | kSignedZeros | kNotSmooth,
        {mask({3, kSpecials}), special({kSpecials}), real({3, 1})}, choose);
  t.add("where, numbers", kGolden | kExact | kNoGradient, {mask({9}), real({9})}, [](Args x) {
    return Tensors{where(x[0], x[1], -kInf), where(x[0], 2, x[1]), where(x[0], 1, 0),
                   where(x[0], 0.5, 2)};
  });
  t.add("stop_gradient", kGolden | kExact | kNotSmooth, {real({9})},
        [](Args x) { return x[0] * stop_gradient(x[0]); });
}

Tensors cast_to_each(Args x) {
  Tensors results;
  for (const DType dtype : kTypes) results.push_back(cast(x[0], dtype));
  return results;
}

void add_casts(Table& t) {
  t.add("cast", kGoldenIntegers | kBools | kExact | kNotSmooth, {real({9}, 0, 120)}, cast_to_each);
  t.add("cast, several tiles", kAnyType | kExact | kNotSmooth, {real({521}, -7e4, 7e4)},
        cast_to_each);
  t.add("cast, special values", kAnyType | kExact | kSignedZeros | kNoGradient,
        {special({kSpecials})}, cast_to_each);
  const auto narrow = [](Args x) {
    return Tensors{cast(x[0], DType::BF16), cast(x[0], DType::F16)};
  };
  t.add("cast, special values to halves", kGolden | kOneType | kExact | kSignedZeros | kNoGradient,
        {special({kSpecials})}, narrow);
  t.add("cast, ties to even", kGolden | kOneType | kExact | kNoGradient, {whole({65}, 250, 4200)},
        narrow);
  t.add("cast, to the least halves", kGolden | kOneType | kExact | kNoGradient,
        {real({33}, -1e-6, 1e-6)}, narrow);
  t.add("cast, there and back", kGolden | kOneType | kExact | kNoGradient, {real({9}, -100, 100)},
        [](Args x) {
          Tensors results = cast_to_each({abs(x[0])});
          for (Tensor& result : results) result = cast(result, DType::F32);
          return results;
        });
  for (const DType other : kTypes) {
    t.add(fmt::format("promotion with {}", name_of(other)),
          kGoldenIntegers | kBools | kExact | kNotSmooth,
          {whole({5}, 0, 9), whole({5}, 0, 9).as(other)}, [](Args x) { return x[0] * x[1]; });
  }
}

void add_makers(Table& t) {
  t.add("full, zeros and ones", kGoldenIntegers | kBools | kExact, {real({2, 3})}, [](Args x) {
    const DType dtype = x[0].dtype();
    return Tensors{full({3}, 7, dtype), zeros({}, dtype), ones({2, 0}, dtype), zeros_like(x[0]),
                   ones_like(x[0])};
  });
  t.add("full, exact constants", kGolden | kOneType | kExact | kSignedZeros, {}, [](Args) {
    return Tensors{full({2}, 0.1),
                   full({2}, -0.0),
                   full({2}, kNan),
                   full({2}, 0.1, DType::BF16),
                   full({2}, (int64_t{1} << 53) + 1, DType::I64),
                   scalar(2.5F),
                   scalar(int32_t{-7})};
  });
  t.add("arange", kGoldenIntegers | kExact, {real({1})},
        [](Args x) { return Tensors{arange(9, x[0].dtype()), arange(0), arange(1)}; });
  t.add("arange, long", kOneType | kExact, {}, [](Args) {
    return Tensors{arange(100'003), transpose(reshape(arange(1001, DType::F32), {7, 143}))};
  });
}

}  // namespace

void add_elementwise(Table& table) {
  add_unaries(table);
  add_binaries(table);
  add_powers(table);
  add_numbers(table);
  add_casts(table);
  add_makers(table);
}

}  // namespace impel::test
