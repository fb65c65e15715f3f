#include "impel/functional.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;
using ir::Fn;

namespace {

// 0 for bool, 1 for integers and 2 for floats.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }

DType dtype_of_operand(const Operand& x) { return x.number ? x.number->dtype() : x.tensor.dtype(); }

Shape shape_of(const Operand& x) { return x.number ? Shape{} : x.tensor.shape(); }

// Between operands of one kind, the one that stands higher decides the type.
int standing(const Operand& x) { return x.number ? 0 : 1 + static_cast<int>(x.tensor.rank() > 0); }

DType common_type(const Operand& a, const Operand& b) {
  const DType first = dtype_of_operand(a);
  const DType second = dtype_of_operand(b);
  if (standing(a) != standing(b) && kind_of(first) == kind_of(second)) {
    return standing(a) < standing(b) ? second : first;
  }
  return promote(first, second);
}

ir::Value prepared(std::string_view op, const Operand& x, const TensorType& type) {
  if (x.number) return ir::constant(type, number_from(*x.number, type.dtype));
  return stretch(op, ir::cast(value_of(x.tensor), type.dtype), type.shape);
}

Tensor apply_in(DType dtype, Fn fn, const Operand& a, const Operand& b) {
  const std::string_view op = info(fn).name;
  const TensorType type{dtype, broadcast_shapes(op, shape_of(a), shape_of(b))};
  return wrap(ir::map(fn, {prepared(op, a, type), prepared(op, b, type)}));
}

// A scalar meets a 16-bit tensor in f32, as in PyTorch: rounding 1e-8 to f16 first would lose it.
Tensor arithmetic(Fn fn, const Operand& a, const Operand& b, DType dtype) {
  const bool widen =
      is_float(dtype) && (a.number || b.number || dtype_of_operand(a) == DType::F32 ||
                          dtype_of_operand(b) == DType::F32);
  return cast(apply_in(widen ? DType::F32 : dtype, fn, a, b), dtype);
}

Tensor arithmetic(Fn fn, const Operand& a, const Operand& b) {
  const DType dtype = common_type(a, b);
  if (dtype == DType::Bool && fn == Fn::Add) fn = Fn::Max;
  if (dtype == DType::Bool && fn == Fn::Mul) fn = Fn::Min;
  return arithmetic(fn, a, b, dtype);
}

// A whole scalar is compared as it is, even if the tensor's type cannot hold it.
Tensor compare(Fn fn, const Operand& a, const Operand& b) {
  const DType dtype = common_type(a, b);
  return apply_in(is_integer(dtype) ? promote(dtype_of_operand(a), dtype_of_operand(b)) : dtype, fn,
                  a, b);
}

Tensor unary(Fn fn, const Tensor& x) { return wrap(ir::map(fn, {value_of(x)})); }

Tensor real_function(Fn fn, const Tensor& x) { return unary(fn, cast(x, real_type(x.dtype()))); }

Tensor rounding(Fn fn, const Tensor& x) { return is_float(x.dtype()) ? unary(fn, x) : x; }

Tensor truth(const Tensor& x) { return cast(x, DType::Bool); }

// For a function of several steps, so that a 16-bit result is rounded once.
template <class F>
Tensor in_f32(const Tensor& x, const F& function) {
  return cast(function(cast(x, DType::F32)), real_type(x.dtype()));
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : wrap(ir::cast(value_of(x), dtype));
}

Tensor operator+(const Operand& a, const Operand& b) { return arithmetic(Fn::Add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return arithmetic(Fn::Sub, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return arithmetic(Fn::Mul, a, b); }
Tensor operator/(const Operand& a, const Operand& b) {
  return arithmetic(Fn::Div, a, b, real_type(common_type(a, b)));
}
Tensor operator-(const Tensor& x) { return unary(Fn::Neg, x); }
Tensor floor_divide(const Operand& a, const Operand& b) { return arithmetic(Fn::FloorDiv, a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return arithmetic(Fn::Remainder, a, b); }
Tensor pow(const Operand& base, const Operand& exponent) {
  return arithmetic(Fn::Pow, base, exponent);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return apply_in(common_type(a, b), Fn::Max, a, b);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return apply_in(common_type(a, b), Fn::Min, a, b);
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  // At a bound the whole gradient goes to x, where `maximum` would split it.
  const Tensor raised = where(x >= low, x, maximum(x, low));
  return where(raised <= high, raised, minimum(raised, high));
}

Tensor abs(const Tensor& x) { return unary(Fn::Abs, x); }
Tensor sign(const Tensor& x) {
  return x.dtype() == DType::Bool ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}
Tensor square(const Tensor& x) { return x * x; }
Tensor floor(const Tensor& x) { return rounding(Fn::Floor, x); }
Tensor ceil(const Tensor& x) { return rounding(Fn::Ceil, x); }
Tensor round(const Tensor& x) { return rounding(Fn::Round, x); }
Tensor sqrt(const Tensor& x) { return real_function(Fn::Sqrt, x); }
Tensor rsqrt(const Tensor& x) {
  return in_f32(x, [](const Tensor& wide) { return 1 / sqrt(wide); });
}
Tensor exp(const Tensor& x) { return real_function(Fn::Exp, x); }
Tensor log(const Tensor& x) { return real_function(Fn::Log, x); }
Tensor log1p(const Tensor& x) { return real_function(Fn::Log1p, x); }
Tensor sin(const Tensor& x) { return real_function(Fn::Sin, x); }
Tensor cos(const Tensor& x) { return real_function(Fn::Cos, x); }
Tensor tanh(const Tensor& x) { return real_function(Fn::Tanh, x); }
Tensor erf(const Tensor& x) { return real_function(Fn::Erf, x); }
Tensor sigmoid(const Tensor& x) { return real_function(Fn::Sigmoid, x); }

Tensor relu(const Tensor& x) { return unary(Fn::Relu, x); }
Tensor leaky_relu(const Tensor& x, double slope) { return where(x > 0, x, x * slope); }
Tensor gelu(const Tensor& x) { return real_function(Fn::Gelu, x); }
Tensor gelu_tanh(const Tensor& x) { return real_function(Fn::GeluTanh, x); }
Tensor silu(const Tensor& x) {
  return in_f32(x, [](const Tensor& wide) { return wide * sigmoid(wide); });
}
Tensor softplus(const Tensor& x) {
  // Past 20 it equals x in f32. The other branch is held there, or its gradient would be NaN.
  return in_f32(x, [](const Tensor& wide) {
    const Tensor large = wide > 20;
    return where(large, wide, log1p(exp(where(large, 0, wide))));
  });
}

Tensor operator==(const Operand& a, const Operand& b) { return compare(Fn::Equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare(Fn::NotEqual, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare(Fn::Less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare(Fn::LessEqual, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor logical_and(const Tensor& a, const Tensor& b) { return minimum(truth(a), truth(b)); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return maximum(truth(a), truth(b)); }
Tensor logical_not(const Tensor& x) { return truth(x) == false; }
Tensor is_nan(const Tensor& x) { return compare(Fn::NotEqual, x, x); }
Tensor is_finite(const Tensor& x) { return abs(cast(x, real_type(x.dtype()))) < kInfinity; }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::Bool) {
    fail("where: the condition must be bool, not {}; compare it with something", condition.type());
  }
  const Shape choices = broadcast_shapes("where", shape_of(a), shape_of(b));
  const TensorType type{common_type(a, b), broadcast_shapes("where", condition.shape(), choices)};
  return wrap(ir::where(stretch("where", value_of(condition), type.shape),
                        prepared("where", a, type), prepared("where", b, type)));
}

Tensor stop_gradient(const Tensor& x) { return wrap(ir::stop_gradient(value_of(x))); }

}  // namespace impel
