// What training, evaluation and prediction share in running a model.
#pragma once
#include <chrono>
#include <optional>
#include <utility>

#include "impel/compile.h"
#include "impel/evaluate.h"
#include "jobs/placement.h"

namespace impel {

/// `task`, with its forward function filled in. Throws `Error` if it does not suit `model`.
[[nodiscard]] Task complete(Task task, nn::Module& model);

struct Attempt {
  Tensor output;
  Tensor target;
};

/// Prepares a batch, and applies `task.forward` to all its fields but the target.
[[nodiscard]] Attempt attempt(const Task& task, const Tensors& batch);

/// Throws `Cancelled` if the options ask for it.
void check_cancelled(const EvaluateOptions& options);

void check_batch_size(int64_t batch_size);

/// Of `TrainOptions` or `EvaluateOptions`. Throws `Error` if it is less than 1.
[[nodiscard]] int64_t batch_size_of(const auto& options, int64_t otherwise = kDefaultBatchSize) {
  const int64_t size = options.batch_size.value_or(otherwise);
  check_batch_size(size);
  return size;
}

/// Throws `Error` unless samples with these `fields` have an input and a target.
void check_fields(const std::vector<TensorType>& fields);

/// The types of a batch of `samples`.
[[nodiscard]] std::vector<TensorType> batch_types(std::vector<TensorType> fields, int64_t samples);

[[nodiscard]] int64_t total_bytes(const std::vector<TensorType>& types);
[[nodiscard]] int64_t variable_bytes(const nn::NamedVariables& variables);

/// A copy of at most `count` samples of `batch`, from `first` on.
[[nodiscard]] Tensors part_of(const Tensors& batch, int64_t first, int64_t count);

[[nodiscard]] bool all_finite(const Tensor& tensor);

/// The name of the first of `variables` that is not all finite. They are looked at on `device`.
[[nodiscard]] std::optional<std::string> first_not_finite(const nn::NamedVariables& variables,
                                                          const Device& device);

/// `options`, for a program whose bad indices can wait until its results are read.
[[nodiscard]] CompileOptions deferring(CompileOptions options);

/// `options`, for inference that runs so many times. A few would not repay packing its weights.
[[nodiscard]] CompileOptions packing(CompileOptions options, int64_t runs = INT64_MAX);

/// Throws `RunError`, with the numbers, if a job that takes `bytes` cannot run on `device`.
void check_fits(int64_t bytes, const Device& device);

/// A loss or a metric, added up over batches.
struct Tally {
  double sum = 0;
  int64_t count = 0;

  void add(const Tally& other) {
    sum += other.sum;
    count += other.count;
  }
  [[nodiscard]] double mean() const { return count == 0 ? 0 : sum / static_cast<double>(count); }
};

/// A loss as two figures, f32 and i64, and back from those of the loss at `position`.
[[nodiscard]] Tensors to_figures(const nn::Loss& loss);
[[nodiscard]] Tally to_tally(const std::vector<double>& figures, size_t position = 0);

/// Sets a model's mode, and at the end of the scope gives each of its modules its own back.
/// A model that is already training is left as it is, so that parts of it may stay out of training.
class UseMode {
 public:
  UseMode(nn::Module& model, bool training);
  ~UseMode();
  UseMode(const UseMode&) = delete;
  UseMode& operator=(const UseMode&) = delete;

 private:
  std::vector<std::pair<nn::Module*, bool>> previous_;
};

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace impel
