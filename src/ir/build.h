// Ops on values, for gradient rules, decompositions and passes. Axes are never negative, types
// never promote, and a view that changes nothing or stacks on its own kind is folded at once.
#pragma once
#include "ir/node.h"

namespace impel::ir {

[[nodiscard]] Value constant(const TensorType& type, Number value);
[[nodiscard]] Value filled_like(const Value& x, double value);
/// Positions along `axis` of a tensor of `shape`, as i64.
[[nodiscard]] Value positions(const Shape& shape, int axis);

[[nodiscard]] Value reshape(const Value& x, const Shape& shape);
[[nodiscard]] Value permute(const Value& x, const Axes& order);
/// Swaps the last two axes.
[[nodiscard]] Value transpose(const Value& x);
[[nodiscard]] Value broadcast(const Value& x, const Shape& shape);
[[nodiscard]] Value slice(const Value& x, int axis, int64_t start, int64_t count, int64_t step = 1);
[[nodiscard]] Value flip(const Value& x, int axis);

/// The inputs have one rank, and broadcast.
[[nodiscard]] Value map(Fn fn, Values inputs);
[[nodiscard]] Value cast(const Value& x, DType dtype);
[[nodiscard]] Value copy(const Value& x);
[[nodiscard]] Value where(const Value& condition, const Value& a, const Value& b);
/// `x` where `condition` holds, and zero elsewhere, even if `x` is NaN there.
[[nodiscard]] Value keep_if(const Value& condition, const Value& x);
[[nodiscard]] Value zero_if(const Value& condition, const Value& x);

/// A value, or a number that takes the other operand's type.
struct Term {
  Term(Value of_value) : value(std::move(of_value)) {}
  Term(double of_number) : number(of_number) {}

  Value value;
  double number = 0;
};

[[nodiscard]] Value binary(Fn fn, const Term& a, const Term& b);
inline Value operator-(const Value& x) { return map(Fn::Neg, {x}); }
inline Value operator+(const Term& a, const Term& b) { return binary(Fn::Add, a, b); }
inline Value operator-(const Term& a, const Term& b) { return binary(Fn::Sub, a, b); }
inline Value operator*(const Term& a, const Term& b) { return binary(Fn::Mul, a, b); }
inline Value operator/(const Term& a, const Term& b) { return binary(Fn::Div, a, b); }
inline Value equal(const Term& a, const Term& b) { return binary(Fn::Equal, a, b); }
inline Value less(const Term& a, const Term& b) { return binary(Fn::Less, a, b); }
inline Value less_equal(const Term& a, const Term& b) { return binary(Fn::LessEqual, a, b); }
inline Value both(const Value& a, const Value& b) { return binary(Fn::Min, a, b); }
inline Value exp(const Value& x) { return map(Fn::Exp, {x}); }
inline Value log(const Value& x) { return map(Fn::Log, {x}); }
inline Value stop_gradient(const Value& x) { return make(Op::StopGradient, {x}); }

/// `axes` ascend, and stay in the result with size 1.
[[nodiscard]] Value reduce(Fn fn, const Value& x, const Axes& axes);
[[nodiscard]] Value sum(const Value& x, const Axes& axes);
[[nodiscard]] Value mean(const Value& x, const Axes& axes);

[[nodiscard]] Value matmul(const Value& a, const Value& b);

/// `x` and `indices` differ in shape along `axis` alone.
[[nodiscard]] Value gather(const Value& x, const Value& indices, int axis);
/// Adds `updates` into zeros whose `axis` has `size`.
[[nodiscard]] Value scatter_add(const Value& updates, const Value& indices, int axis, int64_t size);

/// A node like `node` on other inputs, with views folded as above.
[[nodiscard]] Values rebuild(const Node& node, Values inputs);

// Shapes and axes.

/// [all before `axis`, `axis`, all after it].
[[nodiscard]] Shape around(const Shape& shape, int axis);
[[nodiscard]] int64_t count_over(const Shape& shape, const Axes& axes);
/// first, first + 1, ..., end - 1.
[[nodiscard]] Axes axes_between(int first, int end);
[[nodiscard]] Axes inverse(const Axes& order);

template <class T>
[[nodiscard]] std::vector<T> permuted(const std::vector<T>& items, const Axes& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

}  // namespace impel::ir
