#include "jobs/commands/images/tiling.h"

#include <algorithm>

#include "base/fail.h"
#include "impel/ops.h"

namespace impel {

Function tile_classifier(const Segmenter& segmenter) {
  return [forward = segmenter.task().forward](const Tensors& tiles) -> Tensors {
    const Tensor scores = forward(tiles);
    return {cast(where(all(is_finite(scores), -1), argmax(scores), -1), DType::I32)};
  };
}

TensorType tile_type(const Window& tile, DType dtype, int64_t count) {
  return {dtype, {count, tile.channels, tile.height, tile.width}};
}

Tiling::Tiling(const Piece& piece, const Segmenter& segmenter)
    : piece_(piece),
      segmenter_(segmenter),
      tiles_(pictures::tiles_of(piece.whole, segmenter.tile)),
      mask_{piece.whole, segmenter.coding.classes,
            std::vector<uint16_t>(piece.whole.height * piece.whole.width)} {}

Tensor Tiling::cut(int64_t first, int64_t count) const {
  const Window& window = segmenter_.tile;
  const DType dtype = std::holds_alternative<Image>(piece_.picture) ? DType::U8 : DType::F32;
  const TensorType one{dtype, {window.channels, window.height, window.width}};
  std::vector<std::byte> bytes(count * one.bytes());
  for (int64_t i = 0; i < count; ++i) {
    pictures::write_padded(piece_, pictures::exact_view(tiles_[first + i].box), one,
                           std::span(bytes).subspan(i * one.bytes(), one.bytes()));
  }
  return Tensor::from_bytes(tile_type(window, dtype, count), bytes);
}

void Tiling::paste(int64_t first, const Tensor& classes) {
  const Window& window = segmenter_.tile;
  const std::vector<int32_t> all = classes.to_vector<int32_t>();
  for (int64_t i = 0; i < classes.dim(0); ++i) {
    const auto& [box, owned] = tiles_[first + i];
    for (int64_t y = owned.top; y < owned.top + owned.height; ++y) {
      const int64_t line = i * window.height + y - box.top;
      const std::span row(&all[line * window.width + owned.left - box.left], owned.width);
      if (std::ranges::min(row) < 0) {
        fail<RunError>("the model's outputs are not finite. It may overflow fp16.");
      }
      std::ranges::copy(row, &mask_.pixels[y * mask_.extent.width + owned.left]);
    }
  }
}

Prediction Tiling::summary() const {
  std::vector<int64_t> counts(mask_.values.size());
  for (const uint16_t place : mask_.pixels) ++counts[place];
  Prediction result{.kind = Prediction::Kind::Mask, .labels = segmenter_.labels};
  for (const int64_t count : counts) {
    result.values.push_back(static_cast<double>(count) / static_cast<double>(mask_.pixels.size()));
  }
  return result;
}

}  // namespace impel
