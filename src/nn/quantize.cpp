#include "impel/nn/quantize.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "impel/ops.h"
#include "ir/coding.h"
#include "nn/compact.h"
#include "nn/linears.h"
#include "tensor/access.h"

namespace impel::nn {
namespace {

// A table with fewer rows, such as one of positions, is not worth any error.
constexpr int64_t kFewRows = 4096;

// Unlike its value, this lets what is made of it wait until that is needed.
Tensor snapshot(const Variable& variable) {
  const detail::VariableState& state = *detail::Access::state(variable);
  if (state.division) fail("a model that is divided among ranks cannot be quantised");
  return cast(detail::Access::tensor({}, state.storage), DType::F32);
}

Tensor as_stored(const Tensor& scales) { return cast(cast(scales, DType::BF16), DType::F32); }

// Codes are worked out from the scales as those are stored.
Tensor codes_for(const Tensor& groups, const Tensor& scales, int least, int most) {
  const Tensor stored = as_stored(scales);
  return clamp(round(groups / where(stored == 0, 1, stored)), least, most);
}

// The weight of greatest magnitude takes the code -8, which has no opposite. The scale is then
// fitted to the codes by least squares.
Tensor four_bit_scales(const Tensor& groups) {
  const Tensor high = unsqueeze(max(groups, 1), 1);
  const Tensor low = unsqueeze(min(groups, 1), 1);
  const Tensor codes = codes_for(groups, where(high > -low, high, low) / -8, -8, 7);
  return unsqueeze(sum(codes * groups, 1) / maximum(sum(codes * codes, 1), 1), 1);
}

// A few of a language model's last states can be a hundred times the rest. Of some scales that are
// nearly the same, this takes the one that happens to fit their weights best.
Tensor scales_that_suit(const Tensor& weights, const Tensor& least, const Tensor& gains) {
  constexpr int kCandidates = 12;
  const Tensor groups = reshape(weights, {weights.dim(0), -1, ir::kCodingGroup});
  const Tensor emphasis = reshape(square(gains), {-1, ir::kCodingGroup});
  Tensor best;
  Tensor best_error;
  for (int i = 0; i < kCandidates; ++i) {
    const Tensor scales = as_stored(reshape(least, {weights.dim(0), -1, 1}) * (1 + i / 128.0));
    const Tensor misses = (codes_for(groups, scales, -127, 127) * scales - groups) * emphasis;
    const Tensor error = unsqueeze(sum(square(misses), 2), 2);
    best = i == 0 ? scales : where(error < best_error, scales, best);
    best_error = i == 0 ? error : minimum(error, best_error);
  }
  return reshape_like(best, least);
}

struct Coded {
  Variable codes;
  Variable scales;
};

Variable frozen(const Tensor& value) {
  Variable variable(value);
  variable.set_trainable(false);
  return variable;
}

Coded encode(const Tensor& weights, WeightFormat format, const Tensor& gains) {
  if (format == WeightFormat::Bf16) return {frozen(cast(weights, DType::BF16)), {}};
  const Tensor groups = reshape(weights, {-1, ir::kCodingGroup});
  const auto stored = [&](const Tensor& x, DType dtype) {
    return frozen(reshape(cast(x, dtype), {weights.dim(0), -1}));
  };
  if (format == WeightFormat::Int8) {
    const Tensor least = unsqueeze(max(abs(groups), 1), 1) / 127;
    const Tensor scales = gains.defined() ? scales_that_suit(weights, least, gains) : least;
    return {stored(codes_for(groups, scales, -127, 127), DType::I8), stored(scales, DType::BF16)};
  }
  const Tensor scales = four_bit_scales(groups);
  const Tensors halves = split(codes_for(groups, scales, -8, 7) + 8, 2, 1);
  return {stored(halves[0] + 16 * halves[1], DType::U8), stored(scales, DType::BF16)};
}

}  // namespace

std::string_view name_of(WeightFormat format) {
  constexpr std::array<std::string_view, 3> kNames{"bf16", "int8", "int4"};
  return kNames.at(static_cast<size_t>(format));
}

WeightFormat parse_weight_format(std::string_view name) {
  using enum WeightFormat;
  for (const WeightFormat format : {Bf16, Int8, Int4}) {
    if (name_of(format) == name) return format;
  }
  fail("there is no weight format '{}'. Use bf16, int8 or int4.", name);
}

void quantize(Module& model, WeightFormat format) { quantize(model, format, {}); }

void quantize(Module& model, WeightFormat format, const NormedInputs& head) {
  const std::vector<NamedLinear> linears = linears_of(model);
  std::set<const void*> multiplied;
  for (const auto& [name, layer] : linears) {
    if (layer->compact) fail("the model is quantised already");
    multiplied.insert(layer->weight.id());
  }

  // By the weights that they replace, which may be tied, and are kept until all is done.
  std::map<std::pair<const void*, bool>, std::pair<Variable, Coded>> made;
  const auto replace = [&](auto& layer, bool transposed, WeightFormat wanted) {
    const Tensor weights = transposed ? transpose(snapshot(layer.weight)) : snapshot(layer.weight);
    if (weights.dim(1) % ir::kCodingGroup != 0) return false;
    auto& [old, coded] = made[{layer.weight.id(), transposed}];
    const bool is_head = head.gains.defined() && head.weights.id() == layer.weight.id();
    if (!old.defined()) coded = encode(weights, wanted, is_head ? snapshot(head.gains) : Tensor());
    old = std::exchange(layer.weight, coded.codes);
    layer.scales = coded.scales;
    return layer.compact = true;
  };
  for (const auto& [name, table] : find_layers<Embedding>(model)) {
    if (table->compact) fail("the model is quantised already");
    if (table->weight.shape()[0] > kFewRows || multiplied.contains(table->weight.id())) {
      replace(*table, false, std::min(format, WeightFormat::Int8));
    }
  }
  for (const auto& [name, layer] : linears) {
    if (replace(*layer, layer->transposed, format)) layer->transposed = false;
  }
  if (made.empty())
    fail("the model has no layer to quantise: a width must be a multiple of {}", ir::kCodingGroup);
}

}  // namespace impel::nn
