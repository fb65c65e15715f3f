#include <algorithm>

#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;
using ir::Fn;

namespace {

// A reduction's axes, and what becomes of them.
class Over {
 public:
  Over(std::string_view op, const Tensor& x, const AxisSet& set, bool keep_dims)
      : axes(resolve_axes(op, set, x.shape())), count(ir::count_over(x.shape(), axes)) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool reduced = std::ranges::count(axes, axis) != 0;
      if (!reduced || keep_dims) dims_.push_back(reduced ? 1 : x.dim(axis));
    }
  }

  [[nodiscard]] Tensor result(const ir::Value& y, DType dtype) const {
    return wrap(ir::reshape(ir::cast(y, dtype), dims_));
  }

  Axes axes;
  int64_t count;

 private:
  Dims dims_;
};

DType total_type(const Tensor& x) { return is_float(x.dtype()) ? x.dtype() : DType::I64; }

Tensor reduce_as(DType dtype, Fn fn, const Tensor& x, const Over& over) {
  return over.result(ir::reduce(fn, ir::cast(value_of(x), dtype), over.axes), dtype);
}

void check_not_empty(std::string_view op, const Tensor& x, const Over& over) {
  if (over.count == 0) fail("{}: cannot reduce an empty axis of {}", op, x.shape());
}

Tensor extreme(std::string_view op, Fn fn, const Tensor& x, const AxisSet& set, bool keep_dims) {
  const Over over(op, x, set, keep_dims);
  check_not_empty(op, x, over);
  return reduce_as(x.dtype(), fn, x, over);
}

Tensor position_of_extreme(std::string_view op, bool largest, const Tensor& x, int axis,
                           bool keep_dims) {
  const Over over(op, x, axis, keep_dims);
  check_not_empty(op, x, over);
  // NaN sorts as the largest, so the smallest float is found as the largest of the negatives.
  const bool negate = !largest && is_float(x.dtype());
  const TopK best = top_k(negate ? -x : x, 1, axis, largest || negate);
  return over.result(value_of(best.indices), DType::I64);
}

ir::Value as_f32(const Tensor& x) { return ir::cast(value_of(x), DType::F32); }

}  // namespace

Tensor sum(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return reduce_as(total_type(x), Fn::Add, x, {"sum", x, over, keep_dims});
}

Tensor prod(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return reduce_as(total_type(x), Fn::Mul, x, {"prod", x, over, keep_dims});
}

Tensor mean(const Tensor& x, const AxisSet& over, bool keep_dims) {
  const Over set("mean", x, over, keep_dims);
  return set.result(ir::mean(as_f32(x), set.axes), real_type(x.dtype()));
}

Tensor variance(const Tensor& x, const AxisSet& over, bool keep_dims, int correction) {
  const Over set("variance", x, over, keep_dims);
  const ir::Value wide = as_f32(x);
  const ir::Value deviations = wide - ir::mean(wide, set.axes);
  const auto freedom = static_cast<double>(std::max<int64_t>(set.count - correction, 0));
  return set.result(ir::sum(deviations * deviations, set.axes) / freedom, real_type(x.dtype()));
}

Tensor max(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return extreme("max", Fn::Max, x, over, keep_dims);
}

Tensor min(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return extreme("min", Fn::Min, x, over, keep_dims);
}

Tensor log_sum_exp(const Tensor& x, const AxisSet& over, bool keep_dims) {
  const Over set("log_sum_exp", x, over, keep_dims);
  const ir::Value wide = as_f32(x);
  const ir::Value largest = ir::stop_gradient(ir::reduce(Fn::Max, wide, set.axes));
  // Taking an infinity from itself would give NaN.
  const ir::Value shift = ir::zero_if(ir::equal(ir::map(Fn::Abs, {largest}), kInfinity), largest);
  return set.result(ir::log(ir::sum(ir::exp(wide - shift), set.axes)) + shift,
                    real_type(x.dtype()));
}

Tensor any(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return reduce_as(DType::Bool, Fn::Max, x, {"any", x, over, keep_dims});
}

Tensor all(const Tensor& x, const AxisSet& over, bool keep_dims) {
  return reduce_as(DType::Bool, Fn::Min, x, {"all", x, over, keep_dims});
}

Tensor argmax(const Tensor& x, int axis, bool keep_dims) {
  return position_of_extreme("argmax", true, x, axis, keep_dims);
}

Tensor argmin(const Tensor& x, int axis, bool keep_dims) {
  return position_of_extreme("argmin", false, x, axis, keep_dims);
}

Tensor cumsum(const Tensor& x, int axis) {
  const ir::AxisAttrs along{resolve_axis("cumsum", axis, x.shape())};
  return wrap(ir::make(ir::Op::Cumsum, {ir::cast(value_of(x), total_type(x))}, along));
}

TopK top_k(const Tensor& x, int64_t k, int axis, bool largest) {
  const ir::TopKAttrs attrs{resolve_axis("top_k", axis, x.shape()), k, largest};
  const ir::Value values = ir::make(ir::Op::TopK, {value_of(x)}, attrs);
  return {wrap(values), wrap(ir::Value{values.node, 1})};
}

}  // namespace impel
