#pragma once
#include "impel/nn/layers.h"
#include "impel/nn/lora.h"
#include "nn/find_layers.h"

namespace impel::nn {

using NamedLinear = NamedLayer<Linear>;

/// In the order of `visit`.
[[nodiscard]] std::vector<NamedLinear> linears_of(Module& model);

/// Those that `LoraOptions::targets` means. Throws `Error` if one of `targets` names none.
[[nodiscard]] std::vector<NamedLinear> targets_in(Module& model,
                                                  const std::vector<std::string>& targets);

/// Whether one of `LoraOptions::targets` names the layer.
[[nodiscard]] bool is_target(const std::string& target, const std::string& name);

/// Throws `Error` for a rank, an alpha or a dropout that makes no sense.
void check_lora(const LoraOptions& options);

/// One that at first changes nothing.
[[nodiscard]] LowRankUpdate new_update(int64_t in, int64_t out, const LoraOptions& options);

}  // namespace impel::nn
