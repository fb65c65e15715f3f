// Quantisation, and products of quantised integers.
#include <algorithm>

#include "base/arithmetic.h"
#include "ir/compact.h"
#include "models/onnx/ops/convolution.h"
#include "models/onnx/ops/numbers.h"
#include "tensor/access.h"
#include "tensor/trace.h"

namespace impel::onnx::ops {
namespace {

// A scale or a zero point in f32, to broadcast with the first input: it is one for the whole of
// that, or for each place along an axis, or for each block along it.
Tensor calibration(const Call& call, size_t input) {
  if (!call.has(input)) return zeros({});
  const Tensor& x = call[0];
  const Tensor given = wide(call[input]);
  if (given.elements() == 1) return reshape(given, {});
  const int axis = axis_of(call, 1);
  const int64_t block = within("block_size", call.get_int("block_size", 0), 0);
  const Shape wanted =
      block == 0 ? Shape{x.dim(axis)} : x.shape().with_dim(axis, ceil_div(x.dim(axis), block));
  if (given.shape() != wanted) fail("input {} must be {}, not {}", input, wanted, given.shape());
  if (block == 0) return along(given, axis, x.rank());
  return slice(repeat_each(given, axis, std::min(block, x.dim(axis))), axis, 0, x.dim(axis));
}

// `steps` rounded, shifted and held within the integers of `type`, as floats. The gradient passes
// straight through the rounding.
Tensor quantize(const Call& call, const Tensor& steps, const Tensor& zero, Type type) {
  if (bits_of(type) > 16 || is_float(call.returns(0, type))) {
    call.refuse(fmt::format("quantising to {}", name_of(type)));
  }
  const auto [least, most] = integer_range(type);
  const Tensor whole = round(steps) + zero;
  if (!detail::GradientScope::active()) return clamp(whole, least, most);
  return clamp(whole + where(is_finite(steps), steps - stop_gradient(steps), 0), least, most);
}

Tensors lower_quantize(const Call& call) {
  const int64_t named = call.get_int("output_dtype", 0);
  const Type type = call.has(2) ? call.type(2) : named == 0 ? Type::Uint8 : type_numbered(named);
  const int64_t precision = call.get_int("precision", 0);
  const DType worked_in =
      held_as(precision == 0 ? call.type(1) : type_numbered(precision)).value_or(DType::F32);
  const auto rounded = [&](const Tensor& x) {
    return wide(is_float(worked_in) ? cast(x, worked_in) : x);
  };
  const Tensor steps = rounded(rounded(call[0]) / rounded(calibration(call, 1)));
  call.returns(0, type);
  if (is_small_float(type)) return {to_small_float(call, steps + calibration(call, 2), type)};
  return {quantize(call, steps, calibration(call, 2), type)};
}

Tensors lower_dequantize(const Call& call) {
  const DType dtype = declare(call, "output_dtype", call.type(1));
  return {cast((call.as_float(0) - calibration(call, 2)) * calibration(call, 1), dtype)};
}

Tensors lower_dynamic_quantize(const Call& call) {
  const Tensor x = wide(call[0]);
  const Tensor least = stop_gradient(minimum(min(x), 0));
  const Tensor range = stop_gradient(maximum(max(x), 0)) - least;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero = round(clamp(-least / scale, 0, 255));
  return {quantize(call, x / scale, zero, Type::Uint8), scale, cast(zero, DType::U8)};
}

// One for all, or a vector for `axis`, which counts from the end. Anything else broadcasts as it
// is.
Tensor per_line(const Tensor& x, int axis) {
  if (x.elements() == 1) return reshape(x, {});
  return x.rank() == 1 ? along(x, 0, -axis) : x;
}

Tensor centered(const Call& call, size_t input, size_t zero, int axis) {
  if (bits_of(call.type(input)) != 8 || is_float(call[input].dtype())) {
    call.refuse(fmt::format("a product of {}", name_of(call.type(input))));
  }
  const Tensor x = wide(call[input]);
  return call.has(zero) ? x - broadcast_to(per_line(wide(call[zero]), axis), x.shape()) : x;
}

// The i32 that `product` would give for `x` with no rounding, where each result sums `terms`
// products of whole numbers within 255. Sums come out as f32, so `x` goes through in digits small
// enough that none passes 2^24.
template <class Product>
Tensor exact_product(const Call& call, Tensor x, int64_t terms, const Product& product) {
  const int64_t base = (int64_t{1} << 24) / 255 / std::max<int64_t>(terms, 1);
  if (base < 2) call.refuse(fmt::format("a sum of {} quantised products", terms));
  const auto whole = [&](const Tensor& digit) {
    const ir::Value sums = ir::as_integer_product(detail::value_of(product(digit)));
    return cast(round(detail::wrap(sums)), DType::I32);
  };
  Tensor total = zeros({}, DType::I32);
  int64_t worth = 1;
  for (int64_t reach = 255; reach > base; reach = ceil_div(reach, base), worth *= base) {
    total = total + whole(remainder(x, base)) * worth;
    x = floor_divide(x, base);
  }
  return total + whole(x) * worth;
}

Tensor integer_matmul(const Call& call, const Tensor& a, const Tensor& b) {
  return exact_product(call, a, a.dim(-1), [&](const Tensor& digit) { return matmul(digit, b); });
}

Tensor integer_conv(const Call& call, const Tensor& x, const Tensor& weight) {
  return exact_product(call, x, count_of(sizes_of(weight, 1, weight.rank())),
                       [&](const Tensor& digit) { return convolve(call, digit, weight); });
}

Tensors lower_matmul_integer(const Call& call) {
  call.returns(0, Type::Int32);
  return {integer_matmul(call, centered(call, 0, 2, -2), centered(call, 1, 3, -1))};
}

Tensors lower_conv_integer(const Call& call) {
  call.returns(0, Type::Int32);
  return {integer_conv(call, centered(call, 0, 2, -1), centered(call, 1, 3, -call[1].rank()))};
}

// The QLinear ops' inputs are the two operands and the result, each with a scale and a zero point.
Tensors requantize(const Call& call, const Tensor& sums, int first_axis, int second_axis) {
  const auto number = [&](size_t input, int axis) { return per_line(wide(call[input]), axis); };
  const Tensor scale = number(1, first_axis) * number(4, second_axis) / number(6, first_axis);
  return {quantize(call, wide(sums) * scale, number(7, first_axis), call.type(7))};
}

Tensors lower_qlinear_matmul(const Call& call) {
  return requantize(call, integer_matmul(call, centered(call, 0, 2, -2), centered(call, 3, 5, -1)),
                    -2, -1);
}

Tensors lower_qlinear_conv(const Call& call) {
  const int rank = call[3].rank();
  Tensor sums = integer_conv(call, centered(call, 0, 2, -1), centered(call, 3, 5, -rank));
  if (call.has(8)) sums = sums + along(of_shape(call, 8, {sums.dim(1)}), 1, rank);
  return requantize(call, sums, 1 - rank, 1 - rank);
}

constexpr Op kQuantized[] = {
    {.name = "QuantizeLinear", .lower = lower_quantize, .fixed = {1, 2}},
    {.name = "DequantizeLinear", .lower = lower_dequantize, .fixed = {1, 2}},
    {"DynamicQuantizeLinear", lower_dynamic_quantize},
    {"MatMulInteger", lower_matmul_integer},
    {"ConvInteger", lower_conv_integer},
    {.name = "QLinearMatMul", .lower = lower_qlinear_matmul, .fixed = {1, 4, 6}},
    {.name = "QLinearConv", .lower = lower_qlinear_conv, .fixed = {1, 4, 6}},
};

}  // namespace

Table quantized_ops() { return kQuantized; }

}  // namespace impel::onnx::ops
