#include "backends/cpu/products/convolution.h"

#include <limits>

#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/squares.h"

namespace impel::cpu {
namespace {

bool suits_winograd(const ConvProblem& problem) {
  const auto has_three_taps = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto& [depth, height, width] = problem.axes;
  return problem.groups == 1 && depth.is_trivial() && has_three_taps(height) &&
         has_three_taps(width);
}

const ConvKernel& kernel_of(const ConvProblem& problem, Direction direction) {
  if (problem.method == ConvMethod::Winograd) return winograd_conv;
  return suits_sliding(problem, direction) ? sliding_conv : direct_conv;
}

const WeightGradKernel& grad_kernel_of(const ConvProblem& problem) {
  // With fewer, copying the windows would take too much of the time.
  constexpr int64_t kManyChannels = 32;
  if (problem.method == ConvMethod::Winograd) return winograd_weight_grad;
  const bool is_wide = std::min(problem.in_channels, problem.out_channels) >= kManyChannels;
  return problem.groups == 1 && is_wide ? gathered_weight_grad : direct_weight_grad;
}

}  // namespace

// Costs are in multiply-adds.
double winograd_share(const ConvProblem& problem) {
  // With fewer channels, lanes idle in the transforms and tiles are too shallow.
  constexpr int64_t kLeastChannels = 16;
  // Packed filters are four times as large, and reading one from memory takes as long as
  // multiplying it by this many squares.
  constexpr double kFetchCost = 16;
  // Its tiles are shallower, and it must win by enough to be worth its rounding.
  constexpr double kHandicap = 1.25;
  const double in = problem.in_channels;
  const double out = problem.out_channels;
  if (!suits_winograd(problem) || std::min(in, out) < kLeastChannels)
    return std::numeric_limits<double>::infinity();

  const double squares = Squares(problem, Direction::Forward).count();
  const double products = problem.packed ? std::max(squares, kFetchCost) : squares + kFilterCost;
  const double winograd =
      kFrequencies * (products * in * out + kTransformCost * squares * (in + out));
  const double pixels = problem.batch * problem.axes[1].output * problem.axes[2].output;
  const double direct = kFilterTaps * pixels * in * out;
  return kHandicap * winograd / direct;
}

int64_t conv_workspace(const ConvProblem& problem, Direction direction, int threads) {
  return kernel_of(problem, direction).workspace(problem, direction, threads);
}

Packing conv_packing(const ConvProblem& problem, Direction direction) {
  return kernel_of(problem, direction).packing(problem, direction);
}

void convolve(const ConvProblem& problem, Direction direction, const float* source, const float* w,
              float* result, Epilogue epilogue, Resources resources) {
  kernel_of(problem, direction)
      .run(problem, direction,
           {source, w, result, epilogue, resources.companions, resources.ending,
            resources.requantization},
           resources);
}

int64_t conv_weight_grad_workspace(const ConvProblem& problem, int threads) {
  return grad_kernel_of(problem).workspace(problem, threads);
}

void conv_weight_grad(const ConvProblem& problem, const float* x, const float* dy, float* dw,
                      Resources resources) {
  grad_kernel_of(problem).run(problem, x, dy, dw, resources);
}

}  // namespace impel::cpu
