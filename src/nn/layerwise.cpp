// The optimisers that give each layer a rate of its own, from the norm of its weight.
#include <fmt/format.h>

#include <algorithm>

#include "base/format.h"
#include "impel/nn/optimizers.h"
#include "nn/adam.h"
#include "nn/checks.h"

namespace impel::nn {
namespace {

std::vector<bool> chosen(const NamedVariables& parameters,
                         const std::function<bool(const NamedVariable&)>& is_chosen) {
  std::vector<bool> flags;
  for (const NamedVariable& each : parameters) flags.push_back(!is_chosen || is_chosen(each));
  return flags;
}

// A weight of zeros would otherwise never move.
Tensor unless_either_is_zero(const Tensors& norms, const Tensor& ratio) {
  return where(logical_and(norms[0] > 0, norms[1] > 0), ratio, 1);
}

}  // namespace

LAMB::LAMB(const NamedVariables& parameters, LAMBOptions options)
    : Optimizer(parameters, {"exp_avg", "exp_avg_sq"}, options.learning_rate, options.schedule),
      options_(std::move(options)),
      adapts_(chosen(Optimizer::parameters(), options_.adapts)) {
  check_beta("LAMB", "beta1", options_.beta1);
  check_beta("LAMB", "beta2", options_.beta2);
  check_not_negative("LAMB", "epsilon", options_.epsilon);
  check_not_negative("LAMB", "the weight decay", options_.weight_decay);
}

std::map<std::string, std::string> LAMB::settings() const {
  return {{"optimizer", "LAMB"},
          {"beta1", fmt::to_string(options_.beta1)},
          {"beta2", fmt::to_string(options_.beta2)},
          {"epsilon", fmt::to_string(options_.epsilon)},
          {"weight decay", fmt::to_string(options_.weight_decay)},
          {"adapting parameters", fmt::to_string(std::ranges::count(adapts_, true))}};
}

Optimizer::Rule LAMB::rule(const Tensor& rate, const Tensor& counts) const {
  const Tensor mean_scales = 1 / bias_correction(options_.beta1, counts);
  const Tensor root_scales = rsqrt(bias_correction(options_.beta2, counts));
  return [=, this](Update& update) {
    follow_gradient(update.moments, update.grad, options_.beta1, options_.beta2);
    const Tensor root =
        sqrt(update.moments[1]) * element(root_scales, update.index) + options_.epsilon;
    Tensor step = update.moments[0] * element(mean_scales, update.index) / root;
    if (!adapts_[update.index]) {
      update.weight = update.weight - rate * step;
      return;
    }
    if (options_.weight_decay > 0) step = step + options_.weight_decay * update.weight;
    update.norms_of = {update.weight, step};
    update.finish = [rate, step](Update& same, const Tensors& norms) {
      same.weight = same.weight - rate * unless_either_is_zero(norms, norms[0] / norms[1]) * step;
    };
  };
}

LARS::LARS(const NamedVariables& parameters, LARSOptions options)
    : Optimizer(parameters, {"momentum_buffer"}, options.learning_rate, options.schedule),
      options_(std::move(options)),
      adapts_(chosen(Optimizer::parameters(), options_.adapts)) {
  check_not_negative("LARS", "momentum", options_.momentum);
  check_not_negative("LARS", "the weight decay", options_.weight_decay);
  check_not_negative("LARS", "the trust", options_.trust);
  check_not_negative("LARS", "epsilon", options_.epsilon);
}

std::map<std::string, std::string> LARS::settings() const {
  return {{"optimizer", "LARS"},
          {"momentum", fmt::to_string(options_.momentum)},
          {"trust", fmt::to_string(options_.trust)},
          {"epsilon", fmt::to_string(options_.epsilon)},
          {"weight decay", fmt::to_string(options_.weight_decay)},
          {"adapting parameters", fmt::to_string(std::ranges::count(adapts_, true))}};
}

Optimizer::Rule LARS::rule(const Tensor& rate, const Tensor& /*counts*/) const {
  const auto descend = [this, rate](Update& update, const Tensor& direction) {
    update.moments[0] = options_.momentum * update.moments[0] + direction;
    update.weight = update.weight - rate * update.moments[0];
  };
  return [this, descend](Update& update) {
    if (!adapts_[update.index]) return descend(update, update.grad);
    update.norms_of = {update.weight, update.grad};
    update.finish = [this, descend](Update& same, const Tensors& norms) {
      const double decay = options_.weight_decay;
      const Tensor ratio =
          options_.trust * norms[0] / (norms[1] + decay * norms[0] + options_.epsilon);
      descend(same, (same.grad + decay * same.weight) * unless_either_is_zero(norms, ratio));
    };
  };
}

}  // namespace impel::nn
