// What a training job is made of, whatever its kind of model.
#pragma once
#include "data/arrays/sets.h"
#include "impel/commands.h"

namespace impel {

/// The settings that give a good model untuned. These are for `mlp` and `cnn`.
struct Recipe {
  double learning_rate = 2e-3;
  double sgd_rate = 5e-2;
  double weight_decay = 1e-2;
  bool decays_only_matrices = false;
  double beta2 = 0.999;
  const char* schedule = "one-cycle";
  int64_t warmup = 0;  ///< In steps, and at most a tenth of the run.
  int64_t epochs = 5;
  int64_t batch_size = kDefaultBatchSize;
  double clip = 0;
  double label_smoothing = 0;
};

/// A validation sample, and what the model makes of it.
struct Exhibit {
  std::string place;                  ///< Such as a file's name, or a table's line.
  std::vector<std::string> pictures;  ///< PNG files.
  std::string text;
  std::string expected;
  std::string given;
};

struct Course {
  std::shared_ptr<nn::Module> model;
  Task task;
  Split data;
  Recipe recipe;
  Variables new_head;  ///< Over a trained model, it has further to go, and so learns faster.
  SavedModel description;
  TrainSetup setup;  ///< Less what follows from the members here.
  /// What else a resumed run must agree on.
  std::map<std::string, std::string> settings;
  /// If set, what remains to be done after a run that was not cancelled.
  std::function<void(TrainReport&)> conclude;

  // For the report, where they apply.
  std::optional<Tokenizer> tokenizer;
  std::function<double(double)> in_units;  ///< From a standardised target or output.
  std::function<std::vector<Exhibit>(const Execution&)> write_samples;
};

/// For messages about a job to train or to score.
[[nodiscard]] std::string data_name(const auto& job) {
  return job.arrays.empty() ? job.data.string() : kArraysInMemory;
}

/// It may fill in defaults of the job.
[[nodiscard]] Course course_of(TrainJob& job);
[[nodiscard]] Course text_course(const TrainJob& job);

/// All that a training job needs, with the recipe's defaults filled in. The course refers to the
/// job, so neither may move.
struct Preparation {
  /// The run takes only that `share` of its steps, with its whole schedule fitted to them.
  explicit Preparation(const TrainJob& given, double share = 1);
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;

  TrainJob job;
  Course course;
  std::unique_ptr<nn::Optimizer> optimizer;
};

/// `run_train`, for a `share` as above.
TrainReport run_share_of(const TrainJob& given, double share);

}  // namespace impel
