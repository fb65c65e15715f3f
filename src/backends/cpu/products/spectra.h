// The transforms of Winograd's F(4x4, 3x3). A 6x6 window and a 3x3 filter each become 36
// frequencies, whose products become a square of 4x4 results: 36 multiplications in place of 144.
#pragma once
#include <array>

#include "backends/cpu/products/planning.h"

namespace impel::cpu {

inline constexpr int kSquareSide = 4;
inline constexpr int kWindowSide = 6;
inline constexpr int kFrequencies = kWindowSide * kWindowSide;
inline constexpr int kFilterTaps = 9;

/// Transformed values, as [blocks of channels, frequencies, rows, `width` channels]. Each frequency
/// of a block is a dense matrix. `width` is whole vectors.
struct Spectra {
  /// The frequencies are an odd number of cache lines apart, so that they do not evict each other.
  Spectra(int64_t rows, int64_t row_floats)
      : width(row_floats), frequency_step(round_up(rows * width, 2 * kLineFloats) + kLineFloats) {}

  [[nodiscard]] int64_t block_floats() const { return kFrequencies * frequency_step; }
  [[nodiscard]] int64_t offset(int64_t block, int64_t frequency = 0) const {
    return block * block_floats() + frequency * frequency_step;
  }

  int64_t width;
  int64_t frequency_step;
};

/// Where the channels of each pixel of a patch start, row by row.
template <class T, int kSide>
using Pixels = std::array<T*, size_t{kSide} * kSide>;

// Each of these handles one row of the spectra, in as many blocks as the channels take.

void spread_window(const Pixels<const float, kWindowSide>& from, int64_t channels,
                   const Spectra& layout, float* to);
void gather_square(const float* from, const Spectra& layout, int64_t channels,
                   const Pixels<float, kSquareSide>& to);
/// The transpose of `gather_square`.
void spread_square(const Pixels<const float, kSquareSide>& from, int64_t channels,
                   const Spectra& layout, float* to);

// Each of these handles one block. Its filters are [rows, taps, width].

/// If `flipped`, the taps are taken last first.
void spread_filters(const float* from, bool flipped, int64_t rows, const Spectra& layout,
                    float* to);
/// The transpose of `spread_filters`.
void gather_filters(const float* from, const Spectra& layout, int64_t rows, bool accumulate,
                    float* to);

}  // namespace impel::cpu
