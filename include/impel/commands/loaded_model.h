// A trained model of any kind, kept in memory to answer many calls.
#pragma once
#include "impel/commands/predict.h"
#include "impel/commands/text_model.h"

namespace impel {

/// It reads the weights once, chooses a device at its first call as for a long use, and keeps what
/// it compiles. Call it from one thread at a time.
///
///     LoadedModel model({.model = "runs/photos"});
///     const Prediction result = model.predict({.files = {"cat.jpg"}}).front();
class LoadedModel {
 public:
  /// The job's `inputs` are not used, and its callbacks are kept for every call. Throws `Error` if
  /// the model is missing, damaged or untrained.
  explicit LoadedModel(PredictJob job);
  LoadedModel(LoadedModel&&) noexcept;
  LoadedModel& operator=(LoadedModel&&) noexcept;
  ~LoadedModel();

  /// Whether what it is given to `predict` or to continue is text.
  [[nodiscard]] bool takes_text() const;
  [[nodiscard]] bool writes_text() const;

  /// As `run_predict`.
  void predict(const PredictInputs& inputs, const OnPrediction& on_prediction);
  [[nodiscard]] std::vector<Prediction> predict(const PredictInputs& inputs);

  /// As `run_graph`. Throws `Error` unless it is an ONNX model.
  [[nodiscard]] nn::NamedTensors run(const nn::NamedTensors& inputs);

  /// For `generate`, with any adapter merged. Throws `Error` unless it `writes_text`.
  [[nodiscard]] TextModel& writer();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impel
