#pragma once
#include "backends/cpu/products/elements.h"
#include "backends/cpu/products/resources.h"
#include "impel/shape.h"

namespace impel::cpu {

/// Distances in elements. Any may be zero or negative.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 0;
  Dims batch;  ///< One for each axis of `MatmulProblem::batch`.
};

/// [batch..., m, k] x [batch..., k, n] -> dense [batch..., m, n]. Only `k` may be zero.
struct MatmulProblem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Dims batch;
  MatrixStrides a;
  MatrixStrides b;
  Elements elements = Elements::Floats;
};

[[nodiscard]] int64_t matmul_workspace(const MatmulProblem& problem, int threads);

/// The epilogue sees `c` as a matrix of n columns, the batches stacked.
void matmul(const MatmulProblem& problem, const float* a, const float* b, float* c,
            Epilogue epilogue, Resources resources);

}  // namespace impel::cpu
