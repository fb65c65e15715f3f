// The ways to compute a convolution, among which convolution.cpp chooses.
#pragma once
#include "backends/cpu/products/convolution.h"

namespace impel::cpu {

/// Of the forward convolution or of its input gradient.
struct ConvOperands {
  const float* source;
  const float* weights;
  float* result;
  Epilogue epilogue;
  /// As in `Resources`.
  std::span<const ptrdiff_t> companions;
  const Ending* ending;
  const Requantization* requantization;
};

struct ConvKernel {
  int64_t (*workspace)(const ConvProblem& problem, Direction direction, int threads);
  Packing (*packing)(const ConvProblem& problem, Direction direction);
  void (*run)(const ConvProblem& problem, Direction direction, const ConvOperands& operands,
              Resources resources);
};

struct WeightGradKernel {
  int64_t (*workspace)(const ConvProblem& problem, int threads);
  void (*run)(const ConvProblem& problem, const float* x, const float* dy, float* dw,
              Resources resources);
};

[[nodiscard]] bool suits_sliding(const ConvProblem& problem, Direction direction);

extern const ConvKernel direct_conv, sliding_conv, winograd_conv;
extern const WeightGradKernel direct_weight_grad, gathered_weight_grad, winograd_weight_grad;

}  // namespace impel::cpu
