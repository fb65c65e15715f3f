#pragma once
#include "distributed/layout.h"
#include "impel/evaluate.h"
#include "impel/random.h"
#include "jobs/ledger.h"

namespace impel {

/// A model's loss and metrics, compiled once for many evaluations.
class Evaluator {
 public:
  /// `task` must be complete, and `options` must name the device. Several ranks each take a share
  /// of every batch, and all get the same result.
  Evaluator(nn::Module& model, const Task& task, const CompileOptions& options,
            distributed::Layout layout = {});
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  /// Compiles what `run` needs for all but a short last batch.
  [[nodiscard]] ProgramRuns plan(const Dataset& data, int64_t batch_size) const;

  /// Gives nothing if `cancelled`, which may be empty, returns true before some batch.
  [[nodiscard]] std::optional<Evaluation> run(const DatasetPtr& data, int64_t batch_size,
                                              const std::function<bool()>& cancelled = {});

 private:
  [[nodiscard]] bool is_shared() const { return layout_.column->size > 1; }
  [[nodiscard]] Tensors trace(const Task& task, Tensors arguments);

  nn::Module& model_;
  std::vector<Metric> metrics_;
  bool counts_confusion_;
  Device device_;
  distributed::Layout layout_;
  Generator generator_;
  Ledger ledger_;
  Compiled<Tensors> measure_;
};

}  // namespace impel
