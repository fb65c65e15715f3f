#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

Tensor full(const Shape& shape, Scalar value, DType dtype) {
  return wrap(ir::constant({dtype, shape}, number_from(value, dtype)));
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype()); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), x.dtype()); }

Tensor arange(int64_t count, DType dtype) {
  if (count < 0) fail("arange: the count must not be negative, but is {}", count);
  return cast(wrap(ir::positions({count}, 0)), dtype);
}

}  // namespace impel
