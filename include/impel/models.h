// The built-in architectures. Link `impel::commands`.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "impel/nn/module.h"

namespace impel {

/// All that it takes to build a model again. It is what `config.json` holds.
struct ModelConfig {
  /// "mlp": linear layers of 256 and 128 units, with ReLU, and a head; `fc1` to `fc3`.
  /// "cnn": 3x3 convolutions of 32 and 64 channels, each with ReLU and 2x2 max pooling, a linear
  /// layer of 128 units with ReLU, and a head; `conv1`, `conv2`, `fc1` and `fc2`.
  std::string architecture;
  Shape input = {1, 28, 28};  ///< Of one sample. "cnn" needs [channels, height, width].
  int64_t classes = 10;
};

[[nodiscard]] std::vector<std::string> architectures();

/// A model from f32 [batch, input...] to scores [batch, classes], with random weights that take no
/// memory yet. Throws `Error` if there is no such architecture, or it cannot have these sizes.
[[nodiscard]] std::unique_ptr<nn::Layer> make_model(const ModelConfig& config);

[[nodiscard]] std::string to_json(const ModelConfig& config);
/// Throws `Error`, beginning with `source`, unless `json` describes a model that can be made.
[[nodiscard]] ModelConfig parse_model_config(std::string_view json, std::string_view source);

}  // namespace impel
