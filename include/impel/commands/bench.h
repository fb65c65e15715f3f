// `impel bench MODEL`, as a function.
#pragma once
#include <chrono>

#include "impel/distributed.h"
#include "impel/hub.h"
#include "impel/nn/quantize.h"
#include "impel/task.h"

namespace impel {

struct BenchJob {
  std::string model;
  std::string mode = "train";  ///< Or "infer", or for a model that writes "decode": a token a step.
  std::optional<int64_t> batch_size;         ///< By default 64 images or 4 texts, or 1 to decode.
  std::optional<int64_t> length;             ///< The tokens in each text. By default 128.
  std::optional<int64_t> image_size;         ///< The height and width, if not the model's own.
  std::optional<nn::WeightFormat> quantize;  ///< For a language model that is not trained.
  std::optional<int64_t> steps;              ///< How many to time. By default, a second's worth.
  uint64_t seed = 0;
  Execution execution;
  Parallelism parallel;  ///< For training. The batch is over all the ranks, and must divide.
  HubOptions hub;
  /// What `first_step_ms` is counted from.
  std::chrono::steady_clock::time_point launched = std::chrono::steady_clock::now();
};

struct BenchReport {
  Placement placement;
  int64_t batch_size = 0;
  int64_t steps = 0;
  double step_ms = 0;  ///< The median: on a GPU, of rounds of steps that are queued back to back.
  double first_step_ms = 0;
  double compile_ms = 0;  ///< To trace and compile the step, which the first step includes.
  int64_t flops = 0;      ///< In one step, as are the launches.
  int64_t launches = 0;
  bool replays = false;       ///< Whether a GPU takes them as one graph.
  int64_t planned_bytes = 0;  ///< In the device's own memory, as is the peak.
  int64_t peak_bytes = 0;
};

/// Times the trainer's own step or the forward pass, on random data and with no dropout. Images
/// take SGD with momentum, and text AdamW.
[[nodiscard]] BenchReport run_bench(const BenchJob& job);

}  // namespace impel
