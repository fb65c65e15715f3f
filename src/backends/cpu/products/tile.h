// The micro-kernels: products whose results are small enough to stay in registers.
#pragma once
#include <array>
#include <span>

#include "backends/cpu/products/elements.h"
#include "backends/cpu/products/matrix.h"
#include "backends/cpu/products/resources.h"
#include "base/arithmetic.h"

namespace impel::cpu {

/// The height of the widest tile on every target. Narrower ones have room for `kMostTileRows`.
inline constexpr int kTileRows = 6;
inline constexpr int kMostTileRows = 8;
/// On any target, but for a depthwise tile.
inline constexpr int64_t kMostTileColumns = 64;

/// A stretch of the summed axis: `depth` > 0 steps, starting at these offsets into `a` and `b`.
struct Segment {
  int64_t a = 0;
  int64_t b = 0;
  int64_t depth = 0;
};

/// Memory that will be wanted next. Tiles fetch a little of it at each step, so that it arrives
/// while they compute.
struct Ahead {
  Ahead() = default;
  Ahead(const float* from, int64_t floats, int64_t steps)
      : at(reinterpret_cast<const char*>(from)), step(ceil_div(floats * sizeof(float), steps)) {}

  const char* at = nullptr;
  int64_t step = 0;
};

/// For each row i and column j, the sum over all segments s and their steps k of
///   a[a_rows[i] + s.a + k * a_step] * b[s.b + k * b_step + j]
/// goes to c[c_rows[i] + j]. The tables let a convolution read its windows where they lie.
/// Rows of `b` are read in whole vectors, even beyond `columns`.
struct Tile {
  const float* a = nullptr;
  const int64_t* a_rows = nullptr;
  int64_t a_step = 0;
  const float* b = nullptr;
  int64_t b_step = 0;
  float* c = nullptr;
  const int64_t* c_rows = nullptr;
  std::span<const Segment> segments;
  int64_t columns = 0;
  bool accumulate = false;  ///< Add to `c` instead of overwriting it.
  Ahead* ahead = nullptr;
  const Ending* ending = nullptr;         ///< Applied to floats, but for its activation.
  int64_t first_column = 0;               ///< Where `c` is among the ending's columns.
  std::span<const ptrdiff_t> companions;  ///< As in `Resources`, and to be fetched now.
};

/// Dot products of rows of `a` and columns of `b`, both of which are contiguous.
struct DotTile {
  Matrix a;
  Matrix b;
  Rows c;
  int64_t columns = 0;  ///< Any number.
  int64_t depth = 0;
  bool accumulate = false;
};

/// One kernel for each height up to `most_rows`.
template <class Arguments>
struct KernelsByHeight {
  int64_t most_rows = 0;
  std::array<void (*)(const Arguments&), kMostTileRows> kernels{};

  void operator()(int64_t rows, const Arguments& arguments) const { kernels[rows - 1](arguments); }
};

struct TileKernels {
  int64_t lanes = 0;
  int64_t most_columns = 0;
  /// By their `Elements`, and then by the number of vectors in a row, less one.
  std::array<std::array<KernelsByHeight<Tile>, 4>, 4> outer;
  /// Column j, of any number, reads `a` at a further offset of j: a depthwise convolution.
  KernelsByHeight<Tile> per_column;
  KernelsByHeight<DotTile> dot;
  /// Here the rows of `b` are contiguous instead, and are read from end to end, a few at a time.
  KernelsByHeight<DotTile> streamed;

  [[nodiscard]] const KernelsByHeight<Tile>& for_columns(
      int64_t columns, Elements elements = Elements::Floats) const {
    const int index = (columns > lanes) + (columns > 2 * lanes) + (columns > 3 * lanes);
    return outer[static_cast<size_t>(elements)][index];
  }
};

/// Those of the SIMD target in use.
[[nodiscard]] const TileKernels& tile_kernels();

/// Computes a tile of any height, in pieces that `kernels` can hold.
inline void multiply_rows(const KernelsByHeight<Tile>& kernels, int64_t rows, Tile tile) {
  while (rows > 0) {
    // The last two pieces share their rows, as a very low one cannot keep the multipliers busy.
    const int64_t most = kernels.most_rows;
    const int64_t height = rows <= most ? rows : rows < 2 * most ? rows / 2 : most;
    kernels(height, tile);
    tile.a_rows += height;
    tile.c_rows += height;
    rows -= height;
  }
}

}  // namespace impel::cpu
