// Using a model without changing it. Both functions run it outside training mode, restore its
// mode afterwards, and leave this thread's random numbers alone.
#pragma once
#include <map>
#include <optional>

#include "impel/dataset.h"
#include "impel/nn/module.h"
#include "impel/task.h"

namespace impel {

struct Evaluation {
  int64_t samples = 0;
  double loss = 0;
  std::map<std::string, double> metrics;
  Confusion confusion;              ///< If the task counts it.
  std::vector<std::string> labels;  ///< The classes' names, which only the commands know.

  bool operator==(const Evaluation&) const = default;
};

inline constexpr int64_t kDefaultBatchSize = 64;

struct EvaluateOptions {
  std::optional<int64_t> batch_size;  ///< By default `kDefaultBatchSize`.
  Execution execution;
  /// Asked before each batch. Once it returns true, `Cancelled` is thrown.
  std::function<bool()> cancelled;
};

/// The mean loss and metrics over all of `data`. Throws `Error` if it is empty.
[[nodiscard]] Evaluation evaluate(nn::Module& model, const Task& task, const DatasetPtr& data,
                                  const EvaluateOptions& options = {});

/// The model's output for `inputs`, worked out a batch at a time. The first axis of each counts the
/// samples. Only `task.forward` is used.
///
/// Each call compiles the model. To answer many requests, `compile` it once yourself.
[[nodiscard]] Tensor predict(nn::Module& model, const Task& task, const Tensors& inputs,
                             const EvaluateOptions& options = {});
[[nodiscard]] Tensor predict(nn::Layer& model, const Tensor& inputs,
                             const EvaluateOptions& options = {});

}  // namespace impel
