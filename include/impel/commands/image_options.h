// What the commands share for pictures.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace impel {

/// How pictures are read. What is left out follows the model and the data; see docs/images.md.
struct ImageOptions {
  /// The height and width of the model's input. For segmentation, of the crops and the tiles.
  std::optional<int64_t> size;
  std::optional<int64_t> channels;
  /// Any of "crop", "flip", "flip-vertical", "jitter" and "mixup". Empty for none.
  std::optional<std::vector<std::string>> augment;

  // For an ONNX model.
  std::vector<double> mean;  ///< Of pixels from 0 to 1: one for all channels, or one for each.
  std::vector<double> deviation;
  std::optional<int64_t> resize;  ///< The shorter side before the crop, or 0 to squeeze it whole.

  bool operator==(const ImageOptions&) const = default;
};

}  // namespace impel
