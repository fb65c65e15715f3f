#include "backends/cpu/products/spectra.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/spectra.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// The polynomials are evaluated at 0, +-a, +-b and infinity. These points have a third of the
// rounding error of the usual 1 and 2, and since a b = 1 they take no more operations.
constexpr double kA = 0.625;
constexpr double kB = 1 / kA;
constexpr double kOverA = 1 / (2 * (kA * kA * kA * kA - 1));
constexpr double kOverB = 1 / (2 * (kB * kB * kB * kB - 1));

HWY_INLINE Vector times(double factor, Vector x) {
  return hn::Mul(hn::Set(d, static_cast<float>(factor)), x);
}
HWY_INLINE Vector plus(Vector sum, double factor, Vector x) {
  return hn::MulAdd(hn::Set(d, static_cast<float>(factor)), x, sum);
}
HWY_INLINE Vector minus(Vector sum, double factor, Vector x) {
  return hn::NegMulAdd(hn::Set(d, static_cast<float>(factor)), x, sum);
}

// The transforms along one axis.

HWY_INLINE void line(const Vector (&x)[kWindowSide], Vector (&y)[kWindowSide]) {
  const Vector even_a = minus(x[4], kB * kB, x[2]);
  const Vector odd_a = minus(x[3], kB * kB, x[1]);
  const Vector even_b = minus(x[4], kA * kA, x[2]);
  const Vector odd_b = minus(x[3], kA * kA, x[1]);
  y[0] = minus(hn::Add(x[0], even_a), kA * kA, x[2]);
  y[1] = plus(even_a, kA, odd_a);
  y[2] = minus(even_a, kA, odd_a);
  y[3] = plus(even_b, kB, odd_b);
  y[4] = minus(even_b, kB, odd_b);
  y[5] = minus(hn::Add(x[1], x[5]), kA * kA + kB * kB, x[3]);
}

HWY_INLINE void line(const Vector (&x)[kWindowSide], Vector (&y)[kSquareSide]) {
  const Vector even_a = hn::Add(x[1], x[2]);
  const Vector odd_a = hn::Sub(x[1], x[2]);
  const Vector even_b = hn::Add(x[3], x[4]);
  const Vector odd_b = hn::Sub(x[3], x[4]);
  y[0] = hn::Add(hn::Add(x[0], even_a), even_b);
  y[1] = plus(times(kA, odd_a), kB, odd_b);
  y[2] = plus(times(kA * kA, even_a), kB * kB, even_b);
  y[3] = plus(plus(x[5], kA * kA * kA, odd_a), kB * kB * kB, odd_b);
}

HWY_INLINE void line(const Vector (&x)[kSquareSide], Vector (&y)[kWindowSide]) {
  const Vector even_a = plus(x[0], kA * kA, x[2]);
  const Vector odd_a = plus(x[1], kA * kA, x[3]);
  const Vector even_b = plus(x[0], kB * kB, x[2]);
  const Vector odd_b = plus(x[1], kB * kB, x[3]);
  y[0] = x[0];
  y[1] = plus(even_a, kA, odd_a);
  y[2] = minus(even_a, kA, odd_a);
  y[3] = plus(even_b, kB, odd_b);
  y[4] = minus(even_b, kB, odd_b);
  y[5] = x[3];
}

HWY_INLINE void line(const Vector (&x)[3], Vector (&y)[kWindowSide]) {
  const Vector even_a = times(kOverA, plus(x[0], kA * kA, x[2]));
  const Vector even_b = times(kOverB, plus(x[0], kB * kB, x[2]));
  y[0] = x[0];
  y[1] = plus(even_a, kOverA * kA, x[1]);
  y[2] = minus(even_a, kOverA * kA, x[1]);
  y[3] = plus(even_b, kOverB * kB, x[1]);
  y[4] = minus(even_b, kOverB * kB, x[1]);
  y[5] = x[2];
}

HWY_INLINE void line(const Vector (&x)[kWindowSide], Vector (&y)[3]) {
  const Vector even_a = hn::Add(x[1], x[2]);
  const Vector even_b = hn::Add(x[3], x[4]);
  y[0] = plus(plus(x[0], kOverA, even_a), kOverB, even_b);
  y[1] = plus(times(kOverA * kA, hn::Sub(x[1], x[2])), kOverB * kB, hn::Sub(x[3], x[4]));
  y[2] = plus(plus(x[5], kOverA * kA * kA, even_a), kOverB * kB * kB, even_b);
}

/// Whole vectors that lie evenly apart.
template <class T, bool kAccumulate = false>
struct Spaced {
  [[nodiscard]] HWY_INLINE Vector load(int i) const { return hn::LoadU(d, data + i * step); }
  HWY_INLINE void store(int i, Vector x) const {
    hn::StoreU(kAccumulate ? hn::Add(x, load(i)) : x, d, data + i * step);
  }

  T* data;
  int64_t step;
};

/// The same `count` channels of some pixels.
template <class T>
struct Scattered {
  [[nodiscard]] HWY_INLINE Vector load(int i) const {
    return load_first(d, pixels[i] + channel, count);
  }
  HWY_INLINE void store(int i, Vector x) const { store_first(x, d, pixels[i] + channel, count); }

  T* const* pixels;
  int64_t channel;
  int64_t count;
};

template <int kIn, int kOut, class From, class To>
HWY_INLINE void transform(From from, To to) {
  Vector middle[kOut][kIn];
  IMPEL_UNROLL for (int j = 0; j < kIn; ++j) {
    Vector x[kIn];
    Vector y[kOut];
    IMPEL_UNROLL for (int i = 0; i < kIn; ++i) x[i] = from.load(i * kIn + j);
    line(x, y);
    IMPEL_UNROLL for (int i = 0; i < kOut; ++i) middle[i][j] = y[i];
  }
  IMPEL_UNROLL for (int i = 0; i < kOut; ++i) {
    Vector y[kOut];
    line(middle[i], y);
    IMPEL_UNROLL for (int j = 0; j < kOut; ++j) to.store(i * kOut + j, y[j]);
  }
}

template <int kSide>
HWY_INLINE void exchange(Scattered<const float> pixels, Spaced<float> frequencies) {
  transform<kSide, kWindowSide>(pixels, frequencies);
}

template <int kSide>
HWY_INLINE void exchange(Scattered<float> pixels, Spaced<const float> frequencies) {
  transform<kWindowSide, kSide>(frequencies, pixels);
}

/// From whichever side is constant to the other.
template <int kSide, class Pixel, class Frequency>
HWY_INLINE void exchange_row(Pixel* const* pixels, int64_t channels, Spectra layout,
                             Frequency* row) {
  int64_t column = 0;
  int64_t channel = 0;
  for (; channel + kLanes <= channels; channel += kLanes) {
    exchange<kSide>(Scattered<Pixel>{pixels, channel, kLanes},
                    Spaced<Frequency>{row + column, layout.frequency_step});
    column += kLanes;
    if (column == layout.width) {
      column = 0;
      row += layout.block_floats();
    }
  }
  if (channel == channels) return;
  exchange<kSide>(Scattered<Pixel>{pixels, channel, channels % kLanes},
                  Spaced<Frequency>{row + column, layout.frequency_step});
}

void window_out(const float* const* from, int64_t channels, Spectra layout, float* to) {
  exchange_row<kWindowSide>(from, channels, layout, to);
}

void square_out(const float* const* from, int64_t channels, Spectra layout, float* to) {
  exchange_row<kSquareSide>(from, channels, layout, to);
}

void square_in(const float* from, Spectra layout, int64_t channels, float* const* to) {
  exchange_row<kSquareSide>(to, channels, layout, from);
}

void filters_out(const float* from, bool flipped, int64_t rows, Spectra layout, float* to) {
  const int64_t width = layout.width;
  if (flipped) from += (kFilterTaps - 1) * width;
  for (int64_t row = 0; row < rows; ++row, from += kFilterTaps * width, to += width) {
    for (int64_t j = 0; j < width; j += kLanes) {
      transform<3, kWindowSide>(Spaced<const float>{from + j, flipped ? -width : width},
                                Spaced<float>{to + j, layout.frequency_step});
    }
  }
}

template <bool kAccumulate>
HWY_INLINE void gather_rows(const float* from, Spectra layout, int64_t rows, float* to) {
  const int64_t width = layout.width;
  for (int64_t row = 0; row < rows; ++row, from += width, to += kFilterTaps * width) {
    for (int64_t j = 0; j < width; j += kLanes) {
      transform<kWindowSide, 3>(Spaced<const float>{from + j, layout.frequency_step},
                                Spaced<float, kAccumulate>{to + j, width});
    }
  }
}

void filters_in(const float* from, Spectra layout, int64_t rows, bool accumulate, float* to) {
  if (accumulate) return gather_rows<true>(from, layout, rows, to);
  gather_rows<false>(from, layout, rows, to);
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(window_out);
HWY_EXPORT(square_out);
HWY_EXPORT(square_in);
HWY_EXPORT(filters_out);
HWY_EXPORT(filters_in);

void spread_window(const Pixels<const float, kWindowSide>& from, int64_t channels,
                   const Spectra& layout, float* to) {
  HWY_DYNAMIC_DISPATCH(window_out)(from.data(), channels, layout, to);
}

void gather_square(const float* from, const Spectra& layout, int64_t channels,
                   const Pixels<float, kSquareSide>& to) {
  HWY_DYNAMIC_DISPATCH(square_in)(from, layout, channels, to.data());
}

void spread_square(const Pixels<const float, kSquareSide>& from, int64_t channels,
                   const Spectra& layout, float* to) {
  HWY_DYNAMIC_DISPATCH(square_out)(from.data(), channels, layout, to);
}

void spread_filters(const float* from, bool flipped, int64_t rows, const Spectra& layout,
                    float* to) {
  HWY_DYNAMIC_DISPATCH(filters_out)(from, flipped, rows, layout, to);
}

void gather_filters(const float* from, const Spectra& layout, int64_t rows, bool accumulate,
                    float* to) {
  HWY_DYNAMIC_DISPATCH(filters_in)(from, layout, rows, accumulate, to);
}

}  // namespace impel::cpu
#endif
