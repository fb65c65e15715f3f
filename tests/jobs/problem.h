// A small problem to train on, with a model that has dropout and, if wanted, batch norm.
#pragma once
#include <map>

#include "formats/scratch.h"
#include "impel/nn/layers.h"
#include "impel/random.h"
#include "impel/trainer.h"

namespace impel::test {

/// Points in three clusters. With `shift`, each is labelled as the cluster that many further on.
inline DatasetPtr clusters(int64_t samples, uint64_t seed, int64_t shift = 0) {
  std::vector<std::vector<float>> points;
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < samples; ++i) {
    std::vector<float>& point = points.emplace_back();
    for (int64_t j = 0; j < 4; ++j) {
      point.push_back(random_uniform(seed, 4 * i + j) + (j == i % 3 ? 1.0F : -0.5F));
    }
    labels.push_back((i + shift) % 3);
  }
  return make_dataset(points, labels);
}

inline nn::Sequential network(bool batch_norm) {
  const UseGenerator random{Generator(7)};
  nn::Sequential model{nn::Linear(4, 16)};
  if (batch_norm) model.add(nn::BatchNorm(16));
  model.add(relu);
  model.add(nn::Dropout(0.25));
  model.add(nn::Linear(16, 3));
  return model;
}

using Bits = std::map<std::string, std::string>;

inline Bits bits_of(const nn::NamedTensors& tensors) {
  Bits bits;
  for (const auto& [name, tensor] : tensors) bits[name] = bytes_of(tensor);
  return bits;
}

inline Bits bits_of(const nn::NamedVariables& variables) {
  return bits_of(nn::values_of(variables));
}

/// All that a process would build before it trains. An epoch is four steps, the last one short.
struct Problem {
  explicit Problem(const Path& folder = {}, bool batch_norm = true) : model(network(batch_norm)) {
    options.checkpoint.folder = folder;
  }

  TrainResult train() { return impel::train(model, optimizer, task, data, options); }

  /// Cancels when the trainer has asked `polls` times, in training or in validation.
  TrainResult train_until(int polls) {
    options.cancelled = [polls]() mutable { return polls-- <= 0; };
    return train();
  }

  TrainResult resume() {
    options.checkpoint.resume = true;
    return train();
  }

  nn::Sequential model;
  nn::AdamW optimizer{model.parameters(),
                      {.learning_rate = 0.03, .schedule = nn::cosine_schedule(40)}};
  Task task{.metrics = {accuracy()}};
  Split data{clusters(28, 1), clusters(12, 2)};
  TrainOptions options{.epochs = 3, .batch_size = 8, .seed = 5, .execution = {.threads = 1}};
};

}  // namespace impel::test
