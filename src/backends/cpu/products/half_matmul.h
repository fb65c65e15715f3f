// A matrix product of bf16 operands, with f32 sums, on the processor's own dot products.
#pragma once
#include "backends/cpu/products/matmul.h"

namespace impel::cpu {

/// The problem has no batch, and no size is zero. The processor `can_multiply` halves.
[[nodiscard]] int64_t half_matmul_workspace(const MatmulProblem& problem, int threads);

void half_matmul(const MatmulProblem& problem, const uint16_t* a, const uint16_t* b, float* c,
                 Epilogue epilogue, Resources resources);

}  // namespace impel::cpu
