// Segmenting a picture of any size, tile by tile.
#pragma once
#include "data/pictures/mask.h"
#include "data/pictures/tiles.h"
#include "jobs/commands/images/segmenter.h"

namespace impel {

/// From tiles to each pixel's i32 class, or -1 where its scores are not finite.
[[nodiscard]] Function tile_classifier(const Segmenter& segmenter);

[[nodiscard]] TensorType tile_type(const Window& tile, DType dtype, int64_t count);

class Tiling {
 public:
  /// Both must outlive it.
  Tiling(const Piece& piece, const Segmenter& segmenter);

  [[nodiscard]] int64_t size() const { return std::ssize(tiles_); }
  [[nodiscard]] Tensor cut(int64_t first, int64_t count) const;
  /// Takes what `tile_classifier` made of the tiles from `first` on.
  void paste(int64_t first, const Tensor& classes);

  [[nodiscard]] const pictures::Mask& mask() const { return mask_; }
  /// With the share of the picture that each class covers.
  [[nodiscard]] Prediction summary() const;

 private:
  const Piece& piece_;
  const Segmenter& segmenter_;
  std::vector<pictures::Tile> tiles_;
  pictures::Mask mask_;
};

}  // namespace impel
