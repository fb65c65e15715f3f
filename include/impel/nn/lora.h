// Low-rank adaptation: tuning a model through small updates to its linear layers.
#pragma once
#include <optional>

#include "impel/nn/module.h"

namespace impel::nn {

struct LoraOptions {
  int64_t rank = 8;
  /// The update is scaled by alpha / rank. By default twice the rank.
  std::optional<double> alpha;
  double dropout = 0;
  /// Which `Linear` layers to adapt: by the end of their names, as "q_proj", or by a pattern as
  /// `Module::freeze` takes it. By default all.
  std::vector<std::string> targets;
};

/// Freezes all of `model`, and gives each target the parameters "lora_A.weight" and
/// "lora_B.weight", which at first change nothing. Make the optimizer afterwards.
///
/// Returns the names of the layers. Throws `Error`, with nothing changed, if a target names no
/// linear layer, or one that is adapted already.
std::vector<std::string> add_lora(Module& model, const LoraOptions& options = {});

/// Adds each update to its layer's weight and removes it, and unfreezes the model. A weight that
/// was tied to another is so no longer. Throws `Error` if such a layer has been quantised.
void merge_lora(Module& model);

}  // namespace impel::nn
