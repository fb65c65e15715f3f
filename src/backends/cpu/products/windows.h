// Which taps of a convolution's kernel meet real data at which pixels.
//
// Pixels that meet the same taps form a region: the interior, an edge, a corner, and for the input
// gradient of a strided convolution, each phase of those. Within a region the convolution is a
// plain matrix product, so no padded copy is made and no zero is multiplied.
#pragma once
#include <array>
#include <span>

#include "backends/cpu/products/convolution.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {

/// Batch, depth, height and width. The batch is an axis whose kernel has one tap.
inline constexpr int kPixelAxes = 4;

/// Result pixels that are consecutive in memory.
struct PixelBlock {
  Range pixels;
  std::array<Range, kPixelAxes> box;
};

/// Evenly spaced result positions along one axis, all of which meet the same taps.
struct Run {
  int64_t first = 0;
  int64_t count = 0;
  int64_t first_tap = 0;
  int64_t taps = 0;
  int64_t source = 0;  ///< Where the first position meets the first tap.
};

using Region = std::array<Run, kPixelAxes>;

struct WindowAxis {
  ConvAxis conv;
  int64_t results = 1;
  int64_t sources = 1;
  int64_t result_step = 1;      ///< From one position of a run to the next.
  int64_t source_step = 1;      ///< How far the source moves meanwhile.
  int64_t tap_step = 1;         ///< From one tap of a run to the next.
  int64_t tap_source_step = 1;  ///< How far the source moves meanwhile.
  std::span<const Run> runs;
};

class Windows {
 public:
  Windows(const ConvProblem& problem, Direction direction);

  [[nodiscard]] int64_t pixels() const;
  [[nodiscard]] int64_t taps() const;
  [[nodiscard]] const WindowAxis& axis(int index) const { return axes_[index]; }
  [[nodiscard]] const WindowAxis& width() const { return axes_.back(); }

  /// Must precede `for_regions`. `storage` has room for `most_runs()`.
  void find_runs(Run* storage);
  [[nodiscard]] int64_t most_runs() const;

  /// Cuts part `part` of `parts` of the result into blocks of at most `most_pixels`.
  void for_pixel_blocks(int64_t part, int64_t parts, int64_t most_pixels,
                        FunctionRef<void(const PixelBlock&)> visit) const;

  void for_regions(const PixelBlock& block, FunctionRef<void(const Region&)> visit) const;

  /// Calls `visit(result, source)` with the first pixels of each of the region's runs along the
  /// width. The source is that of the first tap.
  template <class Visit>
  void for_lines(const Region& region, const Visit& visit) const {
    const auto result = [&](int axis, int64_t outer, int64_t i) {
      return outer * axes_[axis].results + region[axis].first + i * axes_[axis].result_step;
    };
    const auto source = [&](int axis, int64_t outer, int64_t i) {
      return outer * axes_[axis].sources + region[axis].source + i * axes_[axis].source_step;
    };
    for (int64_t n = region[0].first; n < region[0].first + region[0].count; ++n) {
      for (int64_t d = 0; d < region[1].count; ++d) {
        for (int64_t h = 0; h < region[2].count; ++h) {
          visit(result(3, result(2, result(1, n, d), h), 0),
                source(3, source(2, source(1, n, d), h), 0));
        }
      }
    }
  }

  /// Calls `visit(tap, distance)` for each tap that the region meets, with the distance in pixels
  /// from the first tap's source to its own.
  template <class Visit>
  void for_taps(const Region& region, const Visit& visit) const {
    const auto tap = [&](int axis, int64_t outer, int64_t i) {
      return outer * axes_[axis].conv.kernel + region[axis].first_tap + i * axes_[axis].tap_step;
    };
    const auto distance = [&](int axis, int64_t outer, int64_t i) {
      return outer * axes_[axis].sources + i * axes_[axis].tap_source_step;
    };
    for (int64_t d = 0; d < region[1].taps; ++d) {
      for (int64_t h = 0; h < region[2].taps; ++h) {
        for (int64_t w = 0; w < region[3].taps; ++w) {
          visit(tap(3, tap(2, tap(1, 0, d), h), w),
                distance(3, distance(2, distance(1, 0, d), h), w));
        }
      }
    }
  }

 private:
  Direction direction_;
  std::array<WindowAxis, kPixelAxes> axes_;
};

}  // namespace impel::cpu
