#pragma once
#include "backends/cpu/kernel.h"
#include "backends/cpu/products/resources.h"

namespace impel::cpu {

/// A matrix product or a convolution of a launch's first two inputs.
struct Product {
  int64_t workspace_bytes;
  std::function<void(const float* a, const float* b, float* out, Epilogue, Resources)> run;
};

[[nodiscard]] Product product_for(ir::Op op, const ir::Attrs& attrs, const Launch& launch,
                                  int threads);

}  // namespace impel::cpu
