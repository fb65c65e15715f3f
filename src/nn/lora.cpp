#include "impel/nn/lora.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "impel/random.h"
#include "nn/checks.h"
#include "nn/linears.h"
#include "nn/named.h"
#include "tensor/division.h"

namespace impel::nn {

bool is_target(const std::string& target, const std::string& name) {
  return name.ends_with("." + target) || matches(target, name);
}

std::vector<NamedLinear> linears_of(Module& model) { return find_layers<Linear>(model); }

std::vector<NamedLinear> targets_in(Module& model, const std::vector<std::string>& targets) {
  std::vector<NamedLinear> layers = linears_of(model);
  if (layers.empty()) fail("add_lora: the model has no linear layers");
  if (std::ranges::any_of(layers, [](const NamedLinear& each) { return each.layer->compact; })) {
    fail("add_lora: the model is quantised. Adapt the original, and quantise the result.");
  }
  std::vector<std::string> endings;
  for (const auto& [name, layer] : layers) {
    const std::string ending = name.substr(name.rfind('.') + 1);
    if (std::ranges::count(endings, ending) == 0) endings.push_back(ending);
  }
  for (const std::string& target : targets) {
    const auto named = [&](const NamedLinear& each) { return is_target(target, each.name); };
    if (std::ranges::any_of(layers, named)) continue;
    fail("no linear layer is named '{}'. Their names end in {}.", target, first_few(endings, 12));
  }
  std::erase_if(layers, [&](const NamedLinear& each) {
    const auto names = [&](const std::string& target) { return is_target(target, each.name); };
    return !targets.empty() && std::ranges::none_of(targets, names);
  });
  return layers;
}

void check_lora(const LoraOptions& options) {
  const double alpha = options.alpha.value_or(1);
  check_size("LoRA", "the rank", options.rank);
  if (!std::isfinite(alpha) || alpha <= 0) fail("LoRA: alpha must be positive, not {}", alpha);
  if (!(options.dropout >= 0 && options.dropout < 1)) {
    fail("LoRA: the dropout must be from 0 to less than 1, not {}", options.dropout);
  }
}

LowRankUpdate new_update(int64_t in, int64_t out, const LoraOptions& options) {
  const auto rank = static_cast<double>(options.rank);
  const double bound = 1 / std::sqrt(static_cast<double>(in));
  return {Variable(uniform({options.rank, in}, -bound, bound)),
          Variable(zeros({out, options.rank})), options.alpha.value_or(2 * rank) / rank,
          options.dropout};
}

std::vector<std::string> add_lora(Module& model, const LoraOptions& options) {
  check_lora(options);
  const std::vector<NamedLinear> layers = targets_in(model, options.targets);
  for (const auto& [name, layer] : layers) {
    if (layer->lora.a.defined()) fail("add_lora: '{}' is adapted already; merge it first", name);
  }

  model.freeze();
  std::vector<std::string> names;
  for (const auto& [name, layer] : layers) {
    const int64_t in = layer->weight.shape()[layer->transposed ? 0 : 1];
    const int64_t out = layer->weight.shape()[layer->transposed ? 1 : 0];
    layer->lora = new_update(in, out, options);
    names.push_back(name);
  }
  return names;
}

void merge_lora(Module& model) {
  const std::vector<NamedLinear> layers = linears_of(model);
  for (const auto& [name, layer] : layers) {
    if (layer->compact && layer->lora.a.defined()) {
      fail("merge_lora: '{}' is quantised. Merge first, and quantise the result.", name);
    }
  }
  for (const auto& [name, layer] : layers) {
    const LowRankUpdate lora = std::exchange(layer->lora, {});
    if (!lora.a.defined()) continue;
    const Tensor update = matmul(lora.b, lora.a) * lora.scale;
    const Tensor merged = layer->weight + (layer->transposed ? transpose(update) : update);
    if (detail::division_of(layer->weight) != nullptr) {
      layer->weight.assign(merged);  // So that it stays divided.
    } else {
      layer->weight = Variable(merged);
    }
  }
  model.unfreeze();
}

}  // namespace impel::nn
