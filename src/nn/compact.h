// Making weights compact, and what layers then do with them. Bf16 has no `scales`.
#pragma once
#include "impel/nn/quantize.h"

namespace impel::nn {

/// Weights whose inputs are about as large as the `gains` of the norm that made them.
struct NormedInputs {
  Variable weights;
  Variable gains;
};

/// As the public one, but the scales of `head` are chosen to suit its largest inputs.
void quantize(Module& model, WeightFormat format, const NormedInputs& head);

/// As `linear`, with no bias.
[[nodiscard]] Tensor compact_linear(const Tensor& x, const Tensor& codes, const Tensor& scales);

/// As `take`, in f32.
[[nodiscard]] Tensor compact_rows(const Tensor& codes, const Tensor& scales, const Tensor& indices);

}  // namespace impel::nn
