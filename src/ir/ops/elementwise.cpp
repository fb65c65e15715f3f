#include <cmath>
#include <numbers>

#include "ir/ops/records.h"

namespace impel::ir {
namespace {

bool accepts(Takes takes, DType dtype) {
  if (takes == Takes::Numbers) return dtype != DType::Bool;
  if (takes == Takes::Floats) return is_float(dtype);
  return takes == Takes::Anything || dtype == DType::I64;
}

Types infer_map(const Values& in, const Attrs& attrs) {
  const auto [fn, dtype] = std::get<MapAttrs>(attrs);
  const FnInfo& function = info(fn);
  expect(std::ssize(in) == function.arity, "as many inputs as the function takes");
  const TensorType& operand = in.back().type();
  if (!accepts(function.takes, operand.dtype)) {
    fail("{} does not take {} tensors; cast them first", function.name, operand.dtype);
  }
  for (size_t i = 0; i < in.size(); ++i) {
    const DType wanted = fn == Fn::Where && i == 0 ? DType::Bool : operand.dtype;
    expect(in[i].shape() == operand.shape && in[i].dtype() == wanted, "operands of one type");
  }
  expect(function.gives != Gives::Same || dtype == operand.dtype, "the operands' type");
  return {{dtype, operand.shape}};
}

Value gelu_slope(const Value& x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Value below = 0.5 * map(Fn::Erf, {x * (1 / sqrt2)}) + 0.5;
  return below + x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
}

Value gelu_tanh_slope(const Value& x) {
  const double linear = std::sqrt(2 / std::numbers::pi);
  const double cubic = 0.044715 * linear;
  const Value squared = x * x;
  const Value t = map(Fn::Tanh, {x * (squared * cubic + linear)});
  return 0.5 * (1 + t + x * (1 - t * t) * (squared * (3 * cubic) + linear));
}

// The share of `dy` that goes to `mine`, in an extreme that it lost if `beaten`.
Value extreme_gradient(const Value& mine, const Value& other, const Value& beaten,
                       const Value& dy) {
  return zero_if(beaten, where(equal(mine, other), dy * 0.5, dy));
}

Values gradient_of(Fn fn, const Values& in, const Value& y, const Value& dy) {
  const Value& a = in.front();
  const Value& b = in.back();
  switch (fn) {
    case Fn::Copy:
    case Fn::Cast: return {dy};
    case Fn::Neg: return {-dy};
    case Fn::Abs: return {dy * (cast(less(0, a), DType::F32) - cast(less(a, 0), DType::F32))};
    // From the output, which the next layer keeps anyway.
    case Fn::Relu: return {zero_if(less_equal(y, 0), dy)};
    case Fn::Sqrt: return {dy / (2 * y)};
    case Fn::Exp: return {dy * y};
    case Fn::Log: return {dy / a};
    case Fn::Log1p: return {dy / (a + 1)};
    case Fn::Sin: return {dy * map(Fn::Cos, {a})};
    case Fn::Cos: return {-dy * map(Fn::Sin, {a})};
    case Fn::Tanh: return {dy * (1 - y * y)};
    case Fn::Erf: return {dy * exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi)};
    case Fn::Sigmoid: return {dy * y * (1 - y)};
    case Fn::Gelu: return {dy * gelu_slope(a)};
    case Fn::GeluTanh: return {dy * gelu_tanh_slope(a)};
    case Fn::Add: return {dy, dy};
    case Fn::Sub: return {dy, -dy};
    case Fn::Mul: return {dy * b, dy * a};
    case Fn::Div: return {dy / b, -dy * (y / b)};
    case Fn::Remainder: return {dy, -dy * binary(Fn::FloorDiv, a, b)};
    case Fn::Pow:
      return {zero_if(equal(b, 0), dy * b * binary(Fn::Pow, a, b - 1)),
              zero_if(both(equal(a, 0), less_equal(0, b)), dy * y * log(a))};
    case Fn::Max:
      return {extreme_gradient(a, b, less(a, b), dy), extreme_gradient(b, a, less(b, a), dy)};
    case Fn::Min:
      return {extreme_gradient(a, b, less(b, a), dy), extreme_gradient(b, a, less(a, b), dy)};
    case Fn::Where: return {{}, keep_if(a, dy), zero_if(a, dy)};
    default: return {};  // Steps, which are flat almost everywhere.
  }
}

// Worked in f32, so that a 16-bit gradient is rounded once.
Values map_gradient(const Node& node, const Values& y, const Values& dy) {
  const auto widen = [](const Value& x) { return is_float(x.dtype()) ? cast(x, DType::F32) : x; };
  Values in = node.inputs;
  for (Value& input : in) input = widen(input);
  Values grads = gradient_of(node.get<MapAttrs>().fn, in, widen(y[0]), widen(dy[0]));
  for (size_t i = 0; i < grads.size(); ++i) {
    if (grads[i]) grads[i] = cast(grads[i], node.inputs[i].dtype());
  }
  return grads;
}

}  // namespace

const OpRecord map_op{"map", infer_map, map_gradient, per_element<1>};

}  // namespace impel::ir
