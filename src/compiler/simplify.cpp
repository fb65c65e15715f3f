#include <algorithm>
#include <cmath>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

Number number_in(const Value& x) { return x->get<ConstantAttrs>().value; }

bool is_number(const Value& x, double number) {
  return is_constant(x) && number_in(x) == number_of(number, x.dtype());
}

Value fold_map(const Node& node, const Values& in) {
  const auto [fn, dtype] = node.get<MapAttrs>();
  Arguments arguments;
  std::ranges::transform(in, arguments.begin(), number_in);
  const Number exact = evaluate(fn, arguments, in.back().dtype(), dtype);
  return constant(node.types[0], convert(exact, dtype, dtype));
}

// The other operand, if one of the two is `neutral`.
Value drop_neutral(const Value& a, const Value& b, double neutral) {
  if (is_number(b, neutral)) return a;
  return is_number(a, neutral) ? b : Value{};
}

// The general power is many times slower than these.
Value simplify_power(const Value& x, const Value& exponent) {
  if (is_number(exponent, 1)) return x;
  if (x.dtype() != DType::F32) return {};
  if (is_number(exponent, 2)) return x * x;
  if (is_number(exponent, 3)) return x * x * x;
  if (is_number(exponent, -1)) return 1 / x;
  return {};
}

Value simplify_division(const Value& a, const Value& b) {
  if (is_number(b, 1)) return a;
  if (!is_constant(b) || a.dtype() != DType::F32) return {};
  // Only a power of two has an exact reciprocal.
  int exponent = 0;
  const double divisor = number_in(b).real();
  const bool exact = std::frexp(divisor, &exponent) == 0.5 && std::abs(exponent) < 100;
  return exact ? a * (1 / divisor) : Value{};
}

// `clamp` keeps x where it is within a bound, which matters only to the gradient. Of two equal
// numbers, the larger or the smaller is the second.
Value simplify_bound(const Values& in) {
  const auto& [within, x, bounded] = std::tie(in[0], in[1], in[2]);
  const bool is_floor = is_map(bounded, Fn::Max);
  if (!is_map(within, Fn::LessEqual) || (!is_floor && !is_map(bounded, Fn::Min))) return {};
  const Value& bound = bounded->inputs[1];
  const Values order = is_floor ? Values{bound, x} : Values{x, bound};
  if (bounded->inputs[0] != x || within->inputs != order) return {};
  return map(is_floor ? Fn::Max : Fn::Min, {bound, x});
}

// None of these changes a NaN, an infinity or the sign of a zero.
Value apply_identity(Fn fn, const Values& in, DType dtype) {
  const Value& a = in.front();
  const Value& b = in.back();
  switch (fn) {
    case Fn::Add: return drop_neutral(a, b, -0.0);
    case Fn::Sub: return is_number(b, 0) ? a : Value{};
    case Fn::Mul: return drop_neutral(a, b, 1);
    case Fn::Div: return simplify_division(a, b);
    case Fn::Pow: return simplify_power(a, b);
    case Fn::Neg: return is_map(a, Fn::Neg) ? a->inputs[0] : Value{};
    case Fn::Where: return is_constant(a) ? in[is_number(a, 1) ? 1 : 2] : simplify_bound(in);
    case Fn::Cast: {
      const bool round_trip = is_map(a, Fn::Cast) && a->inputs[0].dtype() == dtype &&
                              is_float(dtype) && a.dtype() == DType::F32;
      return round_trip ? a->inputs[0] : Value{};
    }
    default: return {};
  }
}

// f(broadcast(a), broadcast(b)) is broadcast(f(a, b)), which does the work fewer times.
Value map_before_broadcast(const Node& node, Values in) {
  const Shape& shape = node.types[0].shape;
  Dims dims(shape.rank(), 1);
  for (Value& input : in) {
    if (is_constant(input)) continue;
    if (input->op != Op::Broadcast) return {};
    input = Value(input->inputs[0]);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (input.shape()[axis] != 1) dims[axis] = shape[axis];
    }
  }
  if (dims == shape.dims()) return {};
  for (Value& input : in) {
    input = is_constant(input) ? constant({input.dtype(), dims}, number_in(input))
                               : broadcast(input, dims);
  }
  return broadcast(make(Op::Map, std::move(in), node.attrs), shape);
}

Value simplify_map(const Node& node, const Values& in) {
  if (std::ranges::all_of(in, is_constant)) return fold_map(node, in);
  const auto [fn, dtype] = node.get<MapAttrs>();
  if (Value same = apply_identity(fn, in, dtype)) return same;
  return map_before_broadcast(node, in);
}

Value fold_reduce(const Node& node, const Value& x) {
  const auto& [fn, axes] = node.get<ReduceAttrs>();
  if (!is_constant(x) || fn == Fn::Mul) return {};
  if (fn != Fn::Add) return constant(node.types[0], number_in(x));
  const Number count =
      convert(Number::from_whole(count_over(x.shape(), axes)), DType::I64, x.dtype());
  const Number product = evaluate(Fn::Mul, {number_in(x), count}, x.dtype(), x.dtype());
  // A sum starts from plus zero.
  const Number total = evaluate(Fn::Add, {product, Number()}, x.dtype(), x.dtype());
  return constant(node.types[0], convert(total, x.dtype(), x.dtype()));
}

// (a b)' is b' a', which comes out dense. Every linear layer's weight gradient has this form.
Value transpose_product(const Node& permute, const Value& product) {
  Axes swap = axes_between(0, product.rank());
  std::swap(swap.back(), swap[swap.size() - 2]);
  if (permute.get<Axes>() != swap) return {};
  return matmul(transpose(product->inputs[1]), transpose(product->inputs[0]));
}

}  // namespace

Graph simplify(const Graph& graph) {
  const auto uses = count_uses(graph);
  return rewrite(graph, [&](const Node& node, const Values& in) -> Values {
    Value simpler;
    if (node.op == Op::Map) simpler = simplify_map(node, in);
    if (node.op == Op::Reduce) simpler = fold_reduce(node, in[0]);
    if (node.op == Op::Concat && in.size() == 1) simpler = in[0];
    if (node.op == Op::Permute && node.inputs[0]->op == Op::Matmul &&
        uses.at(node.inputs[0]) == 1) {
      simpler = transpose_product(node, in[0]);
    }
    return simpler ? Values{simpler} : Values{};
  });
}

}  // namespace impel::compiler
