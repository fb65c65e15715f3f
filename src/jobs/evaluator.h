#pragma once
#include "impel/evaluate.h"
#include "impel/random.h"
#include "jobs/running.h"

namespace impel {

/// A model's loss and metrics, compiled once for many evaluations.
class Evaluator {
 public:
  /// `task` must be complete.
  Evaluator(nn::Module& model, const Task& task, const CompileOptions& options);

  [[nodiscard]] ProgramInfo plan(const std::vector<TensorType>& batch) const;

  /// Gives nothing if `cancelled`, which may be empty, returns true before some batch.
  [[nodiscard]] std::optional<Evaluation> run(const DatasetPtr& data, int64_t batch_size,
                                              const std::function<bool()>& cancelled = {});

 private:
  nn::Module& model_;
  std::vector<Metric> metrics_;
  Generator generator_;
  Compiled<Tensors> measure_;
};

}  // namespace impel
