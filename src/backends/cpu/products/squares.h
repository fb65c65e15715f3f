// A 3x3 convolution's result, cut into the squares that Winograd's method computes at once.
#pragma once
#include "backends/cpu/products/convolution.h"
#include "backends/cpu/products/spectra.h"

namespace impel::cpu {

class Squares {
 public:
  Squares(const ConvProblem& problem, Direction direction);

  [[nodiscard]] int64_t count() const { return images_ * down_.squares * across_.squares; }
  /// The channels of a source pixel, and of a result pixel.
  [[nodiscard]] int64_t sources() const { return sources_; }
  [[nodiscard]] int64_t results() const { return results_; }

  /// The source pixels that a square depends on, with `outside` for those in the padding.
  [[nodiscard]] Pixels<const float, kWindowSide> window(int64_t square, const float* source,
                                                        const float* outside) const {
    return patch<kWindowSide>(square, source, outside);
  }

  /// A square's own pixels, with `outside` for those beyond the image's edge.
  template <class T>
  [[nodiscard]] Pixels<T, kSquareSide> pixels(int64_t square, T* result, T* outside) const {
    return patch<kSquareSide>(square, result, outside);
  }

  /// Gives the result pixels of some consecutive squares, in as few ranges as it can.
  void for_pixel_ranges(Range squares, FunctionRef<void(Range)> visit) const;

 private:
  struct Axis {
    Axis(const ConvAxis& conv, Direction direction);

    int64_t sources;
    int64_t results;
    int64_t padding;
    int64_t squares = ceil_div(results, kSquareSide);
  };

  template <int kSide, class T>
  Pixels<T, kSide> patch(int64_t square, T* data, T* outside) const {
    constexpr bool kOfSource = kSide == kWindowSide;
    const int64_t height = kOfSource ? down_.sources : down_.results;
    const int64_t width = kOfSource ? across_.sources : across_.results;
    const int64_t channels = kOfSource ? sources_ : results_;
    const int64_t band = square / across_.squares;
    const int64_t top = band % down_.squares * kSquareSide - (kOfSource ? down_.padding : 0);
    const int64_t left = square % across_.squares * kSquareSide - (kOfSource ? across_.padding : 0);
    const int64_t corner = ((band / down_.squares * height + top) * width + left) * channels;
    Pixels<T, kSide> places;
    for (int i = 0; i < kSide; ++i) {
      const int64_t columns = top + i >= 0 && top + i < height ? width : 0;
      for (int j = 0; j < kSide; ++j) {
        const bool inside = static_cast<uint64_t>(left + j) < static_cast<uint64_t>(columns);
        places[i * kSide + j] = inside ? data + (corner + (i * width + j) * channels) : outside;
      }
    }
    return places;
  }

  int64_t images_;
  int64_t sources_;
  int64_t results_;
  Axis down_;
  Axis across_;
};

/// How threads share out the squares, and the panels of the result's channels.
struct SquareGrid {
  /// The one whose busiest thread finishes first. Threads that divide the panels each transform the
  /// same windows, and those that divide the squares each spend `filter_cost` on the same filters:
  /// as much as on multiplying so many squares.
  SquareGrid(int64_t squares, int64_t panels, int64_t panel_width, double filter_cost, int threads);

  [[nodiscard]] int64_t tasks() const { return square_parts * panel_parts; }

  int64_t square_parts = 1;
  int64_t panel_parts = 1;
};

/// Transforming a channel of a window or of a square costs as much as multiplying its frequencies
/// by the filters of so many channels.
inline constexpr double kTransformCost = 8;
/// Transforming a filter costs as much as multiplying it by so many squares.
inline constexpr double kFilterCost = 6;

}  // namespace impel::cpu
