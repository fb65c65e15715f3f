#include "impel/nn/init.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"

namespace impel::nn::init {
namespace {

// At least 1, so that an empty weight divides nothing by zero.
double fan_of(const Shape& shape, Fan fan) {
  if (shape.rank() < 2) {
    fail("a weight of shape {} has no fan in or out: it needs two axes or more.", shape);
  }
  int64_t size = shape[fan == Fan::In ? 1 : 0];
  for (int axis = 2; axis < shape.rank(); ++axis) size *= shape[axis];
  return static_cast<double>(std::max<int64_t>(size, 1));
}

double xavier_deviation(const Shape& shape, double gain) {
  return gain * std::sqrt(2 / (fan_of(shape, Fan::In) + fan_of(shape, Fan::Out)));
}

Tensor uniform_with_deviation(const Shape& shape, double deviation) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform(shape, -bound, bound);
}

Tensor polynomial(const Tensor& x, std::span<const double> highest_first) {
  Tensor total = full({}, highest_first.front());
  for (const double coefficient : highest_first.subspan(1)) total = total * x + coefficient;
  return total;
}

// The single-precision fit from Giles, "Approximating the erfinv function".
Tensor inverse_erf(const Tensor& x) {
  constexpr std::array kCentre{2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                               -4.39150654e-06, 0.00021858087,  -0.00125372503,
                               -0.00417768164,  0.246640727,    1.50140941};
  constexpr std::array kTail{-0.000200214257, 0.000100950558, 0.00134934322,
                             -0.00367342844,  0.00573950773,  -0.0076224613,
                             0.00943887047,   1.00167406,     2.83297682};
  const Tensor w = -log((1 - x) * (1 + x));
  return x * where(w < 5, polynomial(w - 2.5, kCentre), polynomial(sqrt(w) - 3, kTail));
}

}  // namespace

Tensor constant(const Shape& shape, double value) { return full(shape, value); }

Tensor truncated_normal(const Shape& shape, double mean, double deviation, double low,
                        double high) {
  const bool sound = deviation > 0 && low < high;
  if (!sound) {
    fail("truncated_normal: needs a deviation above 0 and low below high, not {} and [{}, {}].",
         deviation, low, high);
  }
  // A draw of exactly 1 or -1 would land on a bound, however many deviations away that is.
  constexpr double kLargestBelowOne = 1 - 0x1p-24;
  const double scale = deviation * std::numbers::sqrt2;
  const Tensor draw =
      uniform(shape, std::erf((low - mean) / scale), std::erf((high - mean) / scale));
  const Tensor standard = inverse_erf(clamp(draw, -kLargestBelowOne, kLargestBelowOne));
  return clamp(standard * scale + mean, low, high);
}

Tensor xavier_uniform(const Shape& shape, double gain) {
  return uniform_with_deviation(shape, xavier_deviation(shape, gain));
}

Tensor xavier_normal(const Shape& shape, double gain) {
  return normal(shape, 0, xavier_deviation(shape, gain));
}

Tensor kaiming_uniform(const Shape& shape, Fan fan, double gain) {
  return uniform_with_deviation(shape, gain / std::sqrt(fan_of(shape, fan)));
}

Tensor kaiming_normal(const Shape& shape, Fan fan, double gain) {
  return normal(shape, 0, gain / std::sqrt(fan_of(shape, fan)));
}

}  // namespace impel::nn::init
