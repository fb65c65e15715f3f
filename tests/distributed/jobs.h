// Small training jobs, built the same on every rank.
#pragma once
#include <memory>

#include "impel/trainer.h"

namespace impel::test {

/// Twenty steps of batch 10 over 31 samples, so that an epoch ends with a batch of 1. The 13 that
/// validate end with one of 3.
struct SmallJob {
  /// `name` is "cnn", "norm" for a network with batch norm, "gpt", "bert", "llama" or "t5".
  /// `rule` is "sgd", "adamw", "lamb" or "lars".
  SmallJob(const std::string& name, const std::string& rule, bool lora = false);

  /// Notes each step's own loss.
  TrainResult train();

  std::unique_ptr<nn::Module> model;
  std::unique_ptr<nn::Optimizer> optimizer;
  Task task;
  Split data;
  TrainOptions options;
  std::vector<double> losses;
};

/// The greatest difference between two lists, or between the values of two sets of tensors.
[[nodiscard]] double gap(const std::vector<double>& a, const std::vector<double>& b);
[[nodiscard]] double gap(const nn::NamedTensors& a, const nn::NamedTensors& b);

}  // namespace impel::test
