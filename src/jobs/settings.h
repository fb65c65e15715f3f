// Checking a run's options, and writing down all of them that shape its result.
#pragma once
#include "jobs/agreement.h"
#include "jobs/run_state.h"

namespace impel {

/// Throws `Error` for options or data that no run could work with.
void check_run(const nn::Optimizer& optimizer, const Task& task, const Split& data,
               const TrainOptions& options);

/// The figure by which epochs are compared.
class Monitor {
 public:
  /// Throws `Error` unless `name` is empty, "loss" or that of one of `metrics`.
  Monitor(const std::string& name, const std::vector<Metric>& metrics);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool higher_is_better() const { return higher_is_better_; }
  /// Any number is better than NaN.
  [[nodiscard]] bool better(const Evaluation& candidate, const Evaluation& best) const;

 private:
  [[nodiscard]] double score(const Evaluation& evaluation) const;

  std::string name_ = "loss";
  bool higher_is_better_ = false;
};

[[nodiscard]] std::vector<std::string> frozen_parameters(const nn::Module& model);

/// All else that the ranks of one run must have alike.
[[nodiscard]] Facts facts_of(const nn::Module& model, const TrainOptions& options);

/// Reads all the data, to take its fingerprint. Saved runs hold these very words, so none may
/// change, and a setting that is added must be left out while it has its default.
[[nodiscard]] Settings settings_of(const nn::Module& model, const nn::Optimizer& optimizer,
                                   const Task& task, const Split& data,
                                   const TrainOptions& options);

}  // namespace impel
