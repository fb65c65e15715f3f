// NumPy-style ops. Operands broadcast, types promote as in PyTorch, and a negative axis counts from
// the end. Each throws `Error` at the call if its arguments do not fit.
#pragma once
#include <optional>
#include <type_traits>

#include "impel/variable.h"

namespace impel {

/// A number, kept exactly whether it is whole or real.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T number) : real_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<T>) {
      dtype_ = std::is_same_v<T, bool> ? DType::Bool : DType::I64;
      whole_ = static_cast<int64_t>(number);
    }
  }

  /// `Bool`, `I64` or `F32`.
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] double real() const { return real_; }
  /// Zero for a real number.
  [[nodiscard]] int64_t whole() const { return whole_; }

 private:
  DType dtype_ = DType::F32;
  double real_;
  int64_t whole_ = 0;
};

/// A tensor, a variable or a number. A number takes the type of the tensor that it meets, unless
/// it is of a higher kind: a bf16 tensor times 0.5 is bf16, and an i32 tensor times 0.5 is f32.
/// A tensor of shape [] gives way likewise to one that has axes.
struct Operand {
  Operand(Tensor value) : tensor(std::move(value)) {}
  Operand(const Variable& variable) : tensor(variable.value()) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T value) : number(value) {}

  Tensor tensor;
  std::optional<Scalar> number;
};

/// One axis, several or, by default, all.
struct AxisSet {
  AxisSet() = default;
  AxisSet(int axis) : axes(Axes{axis}) {}
  AxisSet(Axes list) : axes(std::move(list)) {}
  AxisSet(std::initializer_list<int> list) : axes(list) {}

  std::optional<Axes> axes;
};

// Making tensors.

[[nodiscard]] Tensor full(const Shape& shape, Scalar value, DType dtype = DType::F32);
[[nodiscard]] Tensor zeros(const Shape& shape, DType dtype = DType::F32);
[[nodiscard]] Tensor ones(const Shape& shape, DType dtype = DType::F32);
[[nodiscard]] Tensor zeros_like(const Tensor& x);
[[nodiscard]] Tensor ones_like(const Tensor& x);
/// 0, 1, ..., count - 1.
[[nodiscard]] Tensor arange(int64_t count, DType dtype = DType::I64);

/// A tensor of shape []. Unlike `full`, it is data: a new value does not mean a new program.
template <Element T>
[[nodiscard]] Tensor scalar(T value) {
  return Tensor(std::span<const T>(&value, 1), Shape{});
}
/// A double gives f32.
[[nodiscard]] Tensor scalar(std::same_as<double> auto value) {
  return scalar(static_cast<float>(value));
}

// Elementwise. Functions of real numbers take integers as f32. Integer arithmetic wraps.

/// Floats become integers by truncation; NaN becomes 0, and the rest saturate at i64's range
/// before they wrap.
[[nodiscard]] Tensor cast(const Tensor& x, DType dtype);

[[nodiscard]] Tensor operator+(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator*(const Operand& a, const Operand& b);
/// True division, also of integers.
[[nodiscard]] Tensor operator/(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Tensor& x);
/// Rounds down, as Python does. An integer divided by zero gives 0.
[[nodiscard]] Tensor floor_divide(const Operand& a, const Operand& b);
/// Has the sign of `b`, as in Python. An integer divided by zero leaves 0.
[[nodiscard]] Tensor remainder(const Operand& a, const Operand& b);
/// An integer to a negative power is 0, unless it is 1 or -1.
[[nodiscard]] Tensor pow(const Operand& base, const Operand& exponent);
/// NaN wins. A tie splits the gradient evenly.
[[nodiscard]] Tensor maximum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor minimum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

[[nodiscard]] Tensor abs(const Tensor& x);
[[nodiscard]] Tensor sign(const Tensor& x);
[[nodiscard]] Tensor square(const Tensor& x);
[[nodiscard]] Tensor floor(const Tensor& x);
[[nodiscard]] Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
[[nodiscard]] Tensor round(const Tensor& x);
[[nodiscard]] Tensor sqrt(const Tensor& x);
[[nodiscard]] Tensor rsqrt(const Tensor& x);
[[nodiscard]] Tensor exp(const Tensor& x);
[[nodiscard]] Tensor log(const Tensor& x);
[[nodiscard]] Tensor log1p(const Tensor& x);
[[nodiscard]] Tensor sin(const Tensor& x);
[[nodiscard]] Tensor cos(const Tensor& x);
[[nodiscard]] Tensor tanh(const Tensor& x);
[[nodiscard]] Tensor erf(const Tensor& x);
[[nodiscard]] Tensor sigmoid(const Tensor& x);

// Comparisons and logic give `Bool`.

[[nodiscard]] Tensor operator==(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator!=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor logical_and(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_or(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_not(const Tensor& x);
[[nodiscard]] Tensor is_nan(const Tensor& x);
[[nodiscard]] Tensor is_finite(const Tensor& x);
/// `a` where the `Bool` tensor `condition` holds, and `b` elsewhere.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

// Reductions. Floats accumulate in f32 or better; sums and products of integers are i64.

[[nodiscard]] Tensor sum(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor prod(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor mean(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
/// Divides by the count less `correction`: 0 as in NumPy, or 1 as in PyTorch.
[[nodiscard]] Tensor variance(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false,
                              int correction = 0);
/// NaN wins, and ties share the gradient evenly. An empty axis is an error.
[[nodiscard]] Tensor max(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor min(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor log_sum_exp(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor any(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
[[nodiscard]] Tensor all(const Tensor& x, const AxisSet& over = {}, bool keep_dims = false);
/// The i64 position of the first NaN, or else of the first extreme.
[[nodiscard]] Tensor argmax(const Tensor& x, int axis = -1, bool keep_dims = false);
[[nodiscard]] Tensor argmin(const Tensor& x, int axis = -1, bool keep_dims = false);
[[nodiscard]] Tensor cumsum(const Tensor& x, int axis);

struct TopK {
  Tensor values;
  Tensor indices;  ///< i64.
};
/// The `k` largest, or smallest, in order. NaN is larger than any number; ties keep their order.
[[nodiscard]] TopK top_k(const Tensor& x, int64_t k, int axis = -1, bool largest = true);

// Rearranging.

/// One size may be -1, which stands for whatever is left.
[[nodiscard]] Tensor reshape(const Tensor& x, const Dims& sizes);
[[nodiscard]] Tensor reshape_like(const Tensor& x, const Tensor& other);
/// Joins the axes from `first` to `last`.
[[nodiscard]] Tensor flatten(const Tensor& x, int first = 0, int last = -1);
[[nodiscard]] Tensor squeeze(const Tensor& x, int axis);
[[nodiscard]] Tensor unsqueeze(const Tensor& x, int axis);
[[nodiscard]] Tensor permute(const Tensor& x, const Axes& order);
[[nodiscard]] Tensor transpose(const Tensor& x, int a = -2, int b = -1);
[[nodiscard]] Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Python's `x[start:stop:step]` along `axis`: bounds may be negative, and are clamped.
[[nodiscard]] Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop,
                           int64_t step = 1);
[[nodiscard]] Tensor flip(const Tensor& x, int axis);
/// Adds `value` around `x`. `before` and `after` have one amount for each axis.
[[nodiscard]] Tensor pad(const Tensor& x, const Dims& before, const Dims& after, Scalar value = 0);
[[nodiscard]] Tensor concatenate(const Tensors& parts, int axis = 0);
[[nodiscard]] Tensor stack(const Tensors& parts, int axis = 0);
/// `parts` pieces of equal size.
[[nodiscard]] Tensors split(const Tensor& x, int parts, int axis = 0);

// Indexing. A negative index counts from the end; one out of range throws `Error` when it is run.

/// NumPy's `take`: `axis` is replaced by the axes of `indices`. With axis 0, an embedding.
[[nodiscard]] Tensor take(const Tensor& x, const Tensor& indices, int axis = 0);
/// NumPy's `take_along_axis`: `indices` has the rank of `x`, and the other axes broadcast.
[[nodiscard]] Tensor gather(const Tensor& x, const Tensor& indices, int axis);
/// `x` with each of `updates` added where `gather` would have read it.
[[nodiscard]] Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates,
                                 int axis);
/// [...] -> [..., classes]. An index outside [0, classes) gives a row of zeros.
[[nodiscard]] Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype = DType::F32);

/// [..., m, k] x [..., k, n] -> [..., m, n]. Leading axes broadcast; vectors work as in NumPy.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

/// `x`, as a constant to `value_and_grad`.
[[nodiscard]] Tensor stop_gradient(const Tensor& x);

}  // namespace impel
