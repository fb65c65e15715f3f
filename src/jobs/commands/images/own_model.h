// `mlp`, `cnn` and `unet`, whose folders are Impel's own.
#pragma once
#include "impel/checkpoint.h"
#include "impel/models.h"

namespace impel {

struct OwnModel {
  ModelConfig config;
  std::shared_ptr<nn::Layer> model;
  SavedModel description;
  std::string source;  ///< The file that holds the labels and the preprocessing.
};

/// For when there is no data to take its sizes from.
[[nodiscard]] ModelConfig usual_config(const std::string& architecture);

/// Throws `Error` if `folder` does not hold a whole model, or is the name of an architecture.
[[nodiscard]] OwnModel load_own_model(const std::string& folder);

}  // namespace impel
