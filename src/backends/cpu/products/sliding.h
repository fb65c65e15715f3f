// The micro-kernel of a depthwise convolution whose window slides along a line of pixels. Each
// input is loaded once for all the taps of a line that meet it.
#pragma once
#include "backends/cpu/products/endings.h"

namespace impel::cpu {

/// The results that are summed side by side. Most images' sides are multiples of it.
inline constexpr int64_t kSlidingPixels = 7;

/// Up to `kSlidingPixels` neighbours on a line. All offsets are to a pixel's first channel.
struct Slide {
  const float* source = nullptr;
  int64_t first_source = 0;  ///< The first result's first tap, which may lie in the padding.
  Range inside;              ///< The pixels from there on that do not.
  int64_t lines = 0;         ///< Of taps that meet the source.
  int64_t line_step = 0;
  const float* weights = nullptr;  ///< [lines, taps of a line, `width`].
  float* result = nullptr;
  int64_t first_result = 0;
  int64_t pixels = 0;
  int64_t width = 0;  ///< The channels of a pixel.
  Range channels;     ///< Those to compute.
  Ending ending;      ///< All but its activation is applied.
};

using SlideKernel = void(const Slide&);

/// For the SIMD target in use. Null if it has none for so many taps on a line, at that stride.
[[nodiscard]] SlideKernel* slide_kernel(int64_t taps, int64_t stride);

}  // namespace impel::cpu
