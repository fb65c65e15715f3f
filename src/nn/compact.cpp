#include "nn/compact.h"

#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"
#include "ir/coding.h"
#include "ir/compact.h"
#include "tensor/access.h"

namespace impel::nn {

Tensor compact_linear(const Tensor& x, const Tensor& codes, const Tensor& scales) {
  const int64_t depth = scales.defined() ? scales.dim(1) * ir::kCodingGroup : codes.dim(1);
  if (x.rank() == 0 || x.dim(-1) != depth) {
    fail("linear: the input {} does not fit the weight {}, which is [out, in]", x.shape(),
         Shape{codes.dim(0), depth});
  }
  Tensors inputs{reshape(cast(x, DType::F32), {x.elements() / depth, depth}), codes};
  if (scales.defined()) inputs.push_back(scales);
  return reshape(detail::wrap(ir::make(ir::Op::CompactMatmul, detail::values_of(inputs))),
                 x.shape().with_dim(-1, codes.dim(0)).dims());
}

Tensor compact_rows(const Tensor& codes, const Tensor& scales, const Tensor& indices) {
  const auto rows_of = [&](const Tensor& table) {
    return table.defined() ? detail::value_of(take(table, indices)) : ir::Value{};
  };
  return detail::wrap(ir::decode_weights(rows_of(codes), rows_of(scales)));
}

}  // namespace impel::nn
