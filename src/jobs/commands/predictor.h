// What `run_predict` and `LoadedModel` share.
#pragma once
#include "impel/commands.h"
#include "impel/onnx.h"
#include "jobs/running.h"

namespace impel {

/// A device for a model that is kept is chosen as for so many runs.
inline constexpr int64_t kManyRuns = 100'000;

/// Chooses a model's device when it is first used, and keeps to it.
class Seat {
 public:
  /// For a model that `is_kept`, the first use stands for very many.
  Seat(Execution execution, bool is_kept) : execution_(std::move(execution)), is_kept_(is_kept) {}

  /// The options to compile with. Only the first call asks `plan`.
  [[nodiscard]] const CompileOptions& take(Planner plan);

 private:
  Execution execution_;
  bool is_kept_;
  std::optional<CompileOptions> options_;
};

/// A model of one kind that has been loaded. Its job must outlive it.
class Predictor {
 public:
  virtual ~Predictor() = default;
  /// The `inputs` are only of the sorts that the model takes.
  virtual void run(const PredictInputs& inputs, Seat& seat, const OnPrediction& on_prediction) = 0;
};

using OpenPredictor = std::unique_ptr<Predictor>(const PredictJob& job);
OpenPredictor label_predictor, mask_predictor, box_predictor, table_predictor, text_predictor;

/// Reports `error` to a job that passes over what it cannot read, and else throws it.
void pass_over(const PredictJob& job, const Error& error);

/// Runs an ONNX model as the graph that it is.
[[nodiscard]] nn::NamedTensors run_named(const OnnxModel& model, const nn::NamedTensors& inputs,
                                         Seat& seat);

}  // namespace impel
