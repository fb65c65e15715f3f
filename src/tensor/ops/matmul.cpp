#include "impel/functional.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

namespace {

Shape batch_of(const Tensor& x) { return Dims(x.shape().begin(), x.shape().end() - 2); }

Shape with_matrix(const Shape& batch, int64_t rows, int64_t columns) {
  Dims dims = batch.dims();
  dims.insert(dims.end(), {rows, columns});
  return dims;
}

// All the leading axes of `x` as one.
Tensor as_rows(const Tensor& x) {
  return reshape(x, {x.shape().with_dim(-1, 1).elements(), x.dim(-1)});
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes("matmul", batch_of(a), batch_of(b));
  if (!is_float(a.dtype())) return cast(sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2), a.dtype());
  const Shape result = with_matrix(batch, a.dim(-2), b.dim(-1));
  // One large product is faster than a batch of small ones, and so is its gradient.
  if (b.rank() == 2) {
    return wrap(ir::reshape(ir::matmul(value_of(as_rows(a)), value_of(b)), result));
  }
  const auto batched = [&](const Tensor& x) {
    return stretch("matmul", value_of(x), with_matrix(batch, x.dim(-2), x.dim(-1)));
  };
  return wrap(ir::matmul(batched(a), batched(b)));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: cannot multiply {} by {}: use * for a scalar", a.shape(), b.shape());
  }
  const DType dtype = promote(a.dtype(), b.dtype());
  const Tensor left = cast(a.rank() == 1 ? unsqueeze(a, 0) : a, dtype);
  const Tensor right = cast(b.rank() == 1 ? unsqueeze(b, 1) : b, dtype);
  if (left.dim(-1) != right.dim(-2)) {
    const bool flipped = b.rank() > 1 && left.dim(-1) == right.dim(-1);
    fail("matmul: cannot multiply {} by {}: inner sizes {} and {} differ.{}", a.shape(), b.shape(),
         left.dim(-1), right.dim(-2), flipped ? " Did you mean to transpose the second?" : "");
  }
  if (!can_broadcast(batch_of(left), batch_of(right))) {
    fail("matmul: cannot multiply {} by {}: their leading axes do not broadcast", a.shape(),
         b.shape());
  }
  Tensor product = multiply_matrices(left, right);
  if (a.rank() == 1) product = squeeze(product, -2);
  return b.rank() == 1 ? squeeze(product, -1) : product;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.rank() != 2 || x.rank() == 0 || x.dim(-1) != weight.dim(1)) {
    fail("linear: the input {} does not fit the weight {}, which is [out, in]", x.shape(),
         weight.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.dim(0)}) {
    fail("linear: the bias must be [{}], not {}", weight.dim(0), bias.shape());
  }
  const Tensor product = matmul(x, transpose(weight));
  return bias.defined() ? product + bias : product;
}

}  // namespace impel
