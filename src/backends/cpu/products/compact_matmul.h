#pragma once
#include "backends/cpu/products/compact_rows.h"
#include "backends/cpu/products/gemm.h"
#include "backends/cpu/products/resources.h"

namespace impel::cpu {

[[nodiscard]] int64_t compact_matmul_workspace(GemmSize size, int threads);

/// Dense `x` [m, k] by the transpose of `weights` [n, k] -> dense `c` [m, n].
void compact_matmul(GemmSize size, const float* x, const CompactRows& weights, float* c,
                    Resources resources);

}  // namespace impel::cpu
