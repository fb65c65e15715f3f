#pragma once
#include "impel/table.h"
#include "jobs/commands/objective.h"

namespace impel {

class Imported;

/// An `mlp` or an ONNX model, together with the encoding of its table.
struct TableModel {
  TableEncoder encoder;
  std::shared_ptr<nn::Layer> model;
  Imported* imported = nullptr;  ///< `model`, if it is an ONNX one.

  /// With random weights.
  explicit TableModel(TableEncoder fitted);
  /// Throws `Error` unless it takes as many features as `fitted` gives.
  TableModel(TableEncoder fitted, const std::shared_ptr<Imported>& graph);
  /// Throws `Error` if `folder` does not hold a whole one, or if `options` do not suit it.
  [[nodiscard]] static TableModel load(const std::string& folder, const TextOptions& options);

  [[nodiscard]] bool classifies() const { return !encoder.labels().empty(); }
  /// The classes, or the name of the number.
  [[nodiscard]] std::vector<std::string> outputs() const;
  [[nodiscard]] Task task(const Emphasis& emphasis = {}) const;
  [[nodiscard]] SavedModel description() const;
  /// What one row's outputs say.
  [[nodiscard]] Prediction prediction_of(std::span<const float> outputs) const;
};

/// From --target, --task and --text. Throws `Error` for what only a language model takes.
[[nodiscard]] TableOptions table_options(const TextOptions& options);

}  // namespace impel
