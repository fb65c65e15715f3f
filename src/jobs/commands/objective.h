// Learning labels, for images and for text alike.
#pragma once
#include "impel/commands.h"

namespace impel {

/// What shapes the loss in training. The loss that is validated is always the plain one.
struct Emphasis {
  /// For each class. With many labels, it weighs the samples that have that label.
  std::vector<float> class_weights;
  double label_smoothing = 0;
};

/// The labels that a job names or, for a number of classes alone, "0", "1" and so on. Empty if it
/// gives neither.
[[nodiscard]] std::vector<std::string> labels_asked(const TrainJob& job);

/// Of a job whose targets are the last field of `data`. There are 0 `classes` if it has none.
[[nodiscard]] Emphasis emphasis_of(const TrainJob& job, const Dataset& data, int64_t classes,
                                   double usual_smoothing);

/// The loss and the metrics. `model` must outlive them.
[[nodiscard]] Task labelling_task(const nn::Module& model, ScoreKind scores,
                                  const Emphasis& emphasis);

/// What one sample's outputs say.
[[nodiscard]] Prediction interpret(std::span<const float> outputs,
                                   const std::vector<std::string>& labels, ScoreKind scores);

}  // namespace impel
