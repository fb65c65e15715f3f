// How a convolution's channels map to the columns and the summed axis of tiles.
#pragma once
#include "backends/cpu/products/tile.h"
#include "backends/cpu/products/windows.h"

namespace impel::cpu {

/// As many result channels as a tile is wide, all of one group.
struct Panel {
  Range columns;       ///< Among all result channels.
  int64_t source = 0;  ///< The first source channel that they read.
  int64_t weight = 0;  ///< The offset of the first column's first weight.
};

/// A depthwise convolution counts as one group in which each column reads its own source channel.
class Channels {
 public:
  Channels(const ConvProblem& problem, Direction direction, int64_t taps);

  [[nodiscard]] int64_t results() const { return results_; }
  [[nodiscard]] int64_t sources() const { return sources_; }
  [[nodiscard]] bool is_depthwise() const { return depthwise_; }
  /// How many source channels each result channel sums over.
  [[nodiscard]] int64_t depth() const { return depth_; }
  /// In the weights, from one of those to the next (row), and between result channels (column).
  [[nodiscard]] Strides2 weight_strides() const { return weight_strides_; }

  [[nodiscard]] int64_t panel_width() const { return panel_width_; }
  [[nodiscard]] int64_t panels() const { return groups_ * panels_per_group_; }
  [[nodiscard]] Panel panel(int64_t index) const;
  [[nodiscard]] const KernelsByHeight<Tile>& kernels(const Panel& panel) const;

 private:
  const TileKernels* kernels_ = &tile_kernels();
  Elements elements_;
  bool depthwise_;
  int64_t groups_;
  int64_t results_;
  int64_t sources_;
  int64_t depth_;
  int64_t group_results_;
  int64_t group_weights_;
  Strides2 weight_strides_;
  int64_t panel_width_;
  int64_t panels_per_group_;
};

}  // namespace impel::cpu
