#pragma once
#include "backends/cpu/kernel.h"
#include "backends/cpu/products/resources.h"

namespace impel::cpu {

/// A matrix product or a convolution of a launch's first two inputs. It refers to the launch.
struct Product {
  int64_t workspace_bytes = 0;
  std::function<void(Buffers buffers, float* out, Epilogue, Resources)> run;
  /// As in `Kernel`.
  std::shared_ptr<runtime::PackedInput> packed;
  double share_of_flops = 1;
};

/// `sweeps` is as in `ConvProblem`.
[[nodiscard]] Product product_for(ir::Op op, const ir::Attrs& attrs, const Launch& launch,
                                  int threads, bool sweeps);

}  // namespace impel::cpu
