#pragma once
#include <array>

#include "backends/cpu/products/resources.h"

namespace impel::cpu {

/// One spatial axis. Output `o` and tap `t` meet input `o * stride + t * dilation - padding`, which
/// counts as zero outside [0, input).
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
};

/// All operands are dense and none is empty:
///   x [batch, input..., in_channels]
///   w [out_channels, in_channels / groups, kernel...]
///   y [batch, output..., out_channels]
/// With fewer than three spatial axes, the leading ones keep their defaults.
struct ConvProblem {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  std::array<ConvAxis, 3> axes;
};

[[nodiscard]] int64_t conv_forward_workspace(const ConvProblem& problem, int threads);
[[nodiscard]] int64_t conv_input_grad_workspace(const ConvProblem& problem, int threads);
[[nodiscard]] int64_t conv_weight_grad_workspace(const ConvProblem& problem, int threads);

/// The epilogue sees `y` as a matrix with a row for each pixel.
void conv_forward(const ConvProblem& problem, const float* x, const float* w, float* y,
                  Epilogue epilogue, Resources resources);

/// Also the transposed convolution. The epilogue sees `dx` as a matrix with a row for each pixel.
void conv_input_grad(const ConvProblem& problem, const float* dy, const float* w, float* dx,
                     Epilogue epilogue, Resources resources);

void conv_weight_grad(const ConvProblem& problem, const float* x, const float* dy, float* dw,
                      Resources resources);

}  // namespace impel::cpu
