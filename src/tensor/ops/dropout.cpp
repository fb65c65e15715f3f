#include "impel/functional.h"
#include "tensor/draws.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

Tensor dropout(const Tensor& x, double probability) {
  check_probability("dropout", probability);
  if (!is_float(x.dtype())) fail("dropout takes floats, not {}", x.type());
  if (probability == 0) return x;
  const int64_t per_sample = x.rank() == 0 ? 1 : x.shape().with_dim(0, 1).elements();
  const Tensor kept = wrap(uniform_values(x.shape(), next_draw(per_sample))) >= probability;
  // A product, as in PyTorch, so that dropping a NaN does not hide it.
  const Tensor factors = where(kept, probability == 1 ? 0 : 1 / (1 - probability), 0.0);
  return cast(x * factors, x.dtype());
}

}  // namespace impel
