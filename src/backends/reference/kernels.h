// Each op as its definition. A kernel is given its outputs full of zeros.
#pragma once
#include "backends/reference/array.h"

namespace impel::reference {

using Kernel = void(const Arrays& in, const ir::Attrs& attrs, Arrays& out);

// In basic.cpp.
Kernel map, reduce, cumsum, top_k, pad, concat, gather, scatter_add, matmul, host;
// In spatial.cpp.
Kernel conv, conv_input_grad, conv_weight_grad, max_pool, resample;
// In composites.cpp.
Kernel softmax, log_softmax, normalize, cross_entropy, attention;

}  // namespace impel::reference
