#include "backends/cpu/products/sliding.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/sliding.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr int64_t kLanes = hn::MaxLanes(d);
constexpr int kPixels = kSlidingPixels;

template <int kTaps, int kStride>
HWY_INLINE void add_line(const Slide& slide, int64_t line, int64_t channel, int64_t count,
                         Vector (&sums)[kPixels]) {
  Vector weights[kTaps];
  IMPEL_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
    weights[tap] =
        load_first(d, slide.weights + (line * kTaps + tap) * slide.width + channel, count);
  }
  int64_t at = slide.first_source + line * slide.line_step + channel;
  _Pragma("GCC unroll 32") for (int place = 0; place < (kPixels - 1) * kStride + kTaps;
                                ++place, at += slide.width) {
    if (place < kTaps - 1 && place < slide.inside.begin) continue;
    if (place >= slide.inside.end) return;
    const Vector x = load_first(d, slide.source + at, count);
    IMPEL_UNROLL for (int i = 0; i < kPixels; ++i) {
      const int tap = place - i * kStride;
      if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(x, weights[tap], sums[i]);
    }
  }
}

template <int kTaps, int kStride>
HWY_INLINE void slide_channels(const Slide& slide, int64_t channel, int64_t count) {
  Vector sums[kPixels];
  IMPEL_UNROLL for (Vector& sum : sums) sum = hn::Zero(d);
  for (int64_t line = 0; line < slide.lines; ++line) {
    add_line<kTaps, kStride>(slide, line, channel, count, sums);
  }
  const Ending& ending = slide.ending;
  const Vector bias =
      ending.bias != nullptr ? load_first(d, ending.bias + channel, count) : hn::Zero(d);
  int64_t at = slide.first_result + channel;
  IMPEL_UNROLL for (int i = 0; i < kPixels; ++i, at += slide.width) {
    if (i == slide.pixels) return;
    Vector sum = sums[i] + bias;
    if (ending.addend != nullptr) sum += load_first(d, ending.addend + at, count);
    sum = within(hn::Set(d, ending.bounds.least), hn::Set(d, ending.bounds.most), sum);
    store_first(sum, d, slide.result + at, count);
  }
}

template <int kTaps, int kStride>
void slide_along(const Slide& arguments) {
  const Slide slide = arguments;
  int64_t channel = slide.channels.begin;
  for (; channel + kLanes <= slide.channels.end; channel += kLanes) {
    slide_channels<kTaps, kStride>(slide, channel, kLanes);
  }
  if (channel < slide.channels.end) {
    slide_channels<kTaps, kStride>(slide, channel, (slide.channels.end - channel) & (kLanes - 1));
  }
}

SlideKernel* find_slide_kernel(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  if (taps == 3) return stride == 1 ? slide_along<3, 1> : slide_along<3, 2>;
  if (taps == 5) return stride == 1 ? slide_along<5, 1> : slide_along<5, 2>;
  return taps == 7 && stride == 1 ? slide_along<7, 1> : nullptr;
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(find_slide_kernel);

SlideKernel* slide_kernel(int64_t taps, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(find_slide_kernel)(taps, stride);
}

}  // namespace impel::cpu
#endif
