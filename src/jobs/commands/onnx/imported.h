// An ONNX model as the commands see it: one input, scores for an output, labels and preprocessing.
#pragma once
#include "impel/onnx.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/objective.h"

namespace impel {

// In a file's metadata, where docs/export.md describes them.
inline constexpr const char* kLabelsKey = "impel.labels";
inline constexpr const char* kPreprocessingKey = "impel.preprocessing";

class Imported final : public nn::Layer {
 public:
  /// Opens a file, or the folder of a run. Throws `Error` if it cannot run.
  Imported(const std::string& model, const Notify& on_notice);

  void visit(nn::Visitor& visitor) override { visitor.child("", graph); }
  /// Takes pictures with their channels first, and gives masks likewise.
  [[nodiscard]] Tensor forward(const Tensor& x) const override;
  /// The first output as scores: [batch, classes], or [batch, classes, height, width].
  [[nodiscard]] Tensor to_scores(Tensor output) const;

  /// The type of one sample, with its channels first, and 0 for a size that is left open.
  [[nodiscard]] std::vector<int64_t> sample() const;

  /// What that many outputs stand for, by the op that they came through, unless the task is known.
  [[nodiscard]] std::string_view likely_task(int64_t outputs) const;

  /// Takes its labels to be `given`, or else the stored ones if there are `count`, or else numbers.
  void settle_labels(int64_t count, const std::vector<std::string>& given = {});

  /// Makes the changes that `job` asks for, and replaces the head unless it suits `wanted`, which
  /// becomes its labels. `names_matter` is false where the data has only numbers.
  void adapt(const TrainJob& job, ScoreKind scores, const std::vector<std::string>& wanted,
             bool names_matter);

  /// For the trainer, with the labels and the preprocessing of `rest`.
  [[nodiscard]] SavedModel describe(SavedModel rest);

  std::string source;
  OnnxModel graph;
  std::vector<std::string> labels;
  std::string preprocessing = "{}";  ///< As Impel trained or exported it, if it did.
  Variables new_head;

  /// Whether a single score stands for the second of two classes, as after a sigmoid.
  bool has_one_score = false;
  /// What an output that is in a table's own units is less, and then over.
  double output_mean = 0;
  double output_deviation = 1;

 private:
  bool channels_last_ = false;
};

/// Puts in `graph`'s metadata the labels and the preprocessing of the run that `model` is, if any.
void carry_description(const std::string& model, OnnxModel& graph);

/// By its inputs and outputs. One that takes vectors is for tables once it has been trained on one.
[[nodiscard]] ModelKind kind_of_onnx(const std::string& model);

}  // namespace impel
