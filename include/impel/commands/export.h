// `impel export`, as a function.
#pragma once
#include <optional>

#include "impel/hub.h"

namespace impel {

struct ExportJob {
  std::string model;
  std::filesystem::path file;
  std::optional<int64_t> opset;       ///< By default that of `ExportOptions`.
  std::optional<int64_t> image_size;  ///< The height and width, if not the model's own.
  bool embed = false;  ///< Whether to give embeddings. It is implied for images with no labels.
  uint64_t seed = 0;   ///< Of a built-in architecture's weights.
  HubOptions hub;
  Notify on_notice;
};

struct ExportReport {
  /// Each as "logits: float[batch, 10]".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int64_t opset = 0;
  int64_t nodes = 0;
};

/// Writes the model as an ONNX file, with its labels and its preprocessing; see docs/export.md.
ExportReport run_export(const ExportJob& job);

}  // namespace impel
