#include "models/language/divided.h"

#include "impel/gradient.h"
#include "tensor/collectives.h"
#include "tensor/division.h"

namespace impel::language {
namespace {

using detail::local;

// Null if it is whole.
std::shared_ptr<ir::Ranks> cutters_of(const Part& linear) {
  const detail::Division* division = detail::division_of(linear.as<nn::Linear>().weight);
  return division != nullptr && division->run > 0 ? division->ranks : nullptr;
}

void cut_once(const Variable& variable, const runtime::TeamPtr& ranks, int axis, int64_t groups) {
  if (!variable.defined() || detail::is_cut(variable)) return;
  detail::reunite(variable);
  detail::cut(variable, ranks, axis, groups);
}

Tensor summed(const std::shared_ptr<ir::Ranks>& ranks, const Tensor& x) {
  return detail::collective({ir::Exchange::AllReduce, ranks}, {x})[0];
}

Tensor product(const nn::Linear& layer, const Tensor& x, const Tensor& bias) {
  const Tensor weight = local(layer.weight);
  return linear(x, layer.transposed ? transpose(weight) : weight, bias);
}

}  // namespace

void cut_outputs(const Part& linear, const runtime::TeamPtr& ranks, int64_t groups) {
  if (!linear) return;
  const auto& layer = linear.as<nn::Linear>();
  if (layer.compact) fail("a quantised model cannot be divided by tensor parallelism");
  cut_once(layer.weight, ranks, layer.transposed ? 1 : 0, groups);
  cut_once(layer.bias, ranks, 0, groups);
  cut_once(layer.lora.b, ranks, 0, groups);
}

void cut_inputs(const Part& linear, const runtime::TeamPtr& ranks) {
  const auto& layer = linear.as<nn::Linear>();
  cut_once(layer.weight, ranks, layer.transposed ? 0 : 1, 1);
  cut_once(layer.lora.a, ranks, 1, 1);
}

ir::Ranks ranks_of(const Part& linear) {
  const auto ranks = cutters_of(linear);
  return ranks ? ir::Ranks(*ranks) : ir::Ranks{};
}

Tensor hand_out(const Part& linear, const Tensor& x) {
  const auto ranks = cutters_of(linear);
  if (!ranks) return x;
  const auto backward = [ranks](const Tensors&, const Tensors&, const Tensors& grads) {
    return Tensors{summed(ranks, grads[0])};
  };
  return custom_op("hand_out", std::identity{}, backward)({x})[0];
}

Tensor apply_first(const Part& linear, const Tensor& x) {
  if (!cutters_of(linear)) return linear(x);
  const auto& layer = linear.as<nn::Linear>();
  Tensor y = product(layer, x, local(layer.bias));
  if (!layer.lora.a.defined()) return y;
  const Tensor narrow =
      impel::linear(drop(layer, x, layer.lora.dropout), hand_out(linear, layer.lora.a));
  return y + impel::linear(narrow * layer.lora.scale, local(layer.lora.b));
}

Tensor apply_second(const Part& linear, const Tensor& x) {
  const auto ranks = cutters_of(linear);
  if (!ranks) return linear(x);
  const auto& layer = linear.as<nn::Linear>();
  Tensor y = product(layer, x, {});
  if (layer.lora.a.defined()) {
    const Tensor input = drop_inputs(linear, x, layer.lora.dropout);
    const Tensor narrow = impel::linear(input, local(layer.lora.a));
    y = y + impel::linear(narrow * layer.lora.scale, hand_out(linear, layer.lora.b));
  }
  // Every rank goes on with the same objective, which is to count once.
  const auto forward = [&](const Tensors& in) { return Tensors{summed(ranks, in[0])}; };
  const auto backward = [](const Tensors&, const Tensors&, const Tensors& grads) { return grads; };
  y = custom_op("hand_in", forward, backward)({y})[0];
  return layer.bias.defined() ? y + layer.bias : y;
}

Tensor drop_inputs(const Part& linear, const Tensor& x, double probability) {
  const auto& layer = linear.as<nn::Linear>();
  const auto [rank, size] = ranks_of(linear);
  if (size == 1 || probability == 0) return drop(layer, x, probability);
  const int64_t width = x.dim(-1);
  const Tensor factors = drop(layer, ones(x.shape().with_dim(-1, width * size)), probability);
  return cast(x * slice(factors, -1, rank * width, (rank + 1) * width), x.dtype());
}

}  // namespace impel::language
