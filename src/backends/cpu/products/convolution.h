#pragma once
#include <array>

#include "backends/cpu/products/elements.h"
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

  [[nodiscard]] bool is_trivial() const {
    return input == 1 && output == 1 && kernel == 1 && padding == 0;
  }
};

enum class ConvMethod : uint8_t {
  Direct,
  /// For one group of 3x3 filters on images, with no stride or dilation.
  Winograd,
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
  ConvMethod method = ConvMethod::Direct;
  Elements elements = Elements::Floats;  ///< Others only where it is direct and forward.
  bool packed = false;                   ///< Whether `w` is as `conv_packing` left it.
  bool sweeps = false;  ///< Whether there will be an epilogue that no ending stands for.

  /// Of one of the axes' sizes.
  [[nodiscard]] int64_t product_of(int64_t ConvAxis::* size) const {
    return axes[0].*size * axes[1].*size * axes[2].*size;
  }
};

/// Forward, the result is y and its source is x. Backward, the result is dx and its source is dy,
/// which is also the transposed convolution.
enum class Direction { Forward, Backward };

/// The time that Winograd's method takes in any direction, as a share of the direct one's. It is
/// infinite where that method does not apply.
[[nodiscard]] double winograd_share(const ConvProblem& problem);

[[nodiscard]] int64_t conv_workspace(const ConvProblem& problem, Direction direction, int threads);
[[nodiscard]] Packing conv_packing(const ConvProblem& problem, Direction direction);

/// The epilogue sees the result as a matrix with a row for each pixel.
void convolve(const ConvProblem& problem, Direction direction, const float* source, const float* w,
              float* result, Epilogue epilogue, Resources resources);

[[nodiscard]] int64_t conv_weight_grad_workspace(const ConvProblem& problem, int threads);

void conv_weight_grad(const ConvProblem& problem, const float* x, const float* dy, float* dw,
                      Resources resources);

}  // namespace impel::cpu
