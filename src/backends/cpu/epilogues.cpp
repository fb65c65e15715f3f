#include "backends/cpu/epilogues.h"

#include <cmath>

#include "base/caches.h"
#include "ir/region.h"

namespace impel::cpu {

EpilogueHints::EpilogueHints(const Launch& launch, const std::vector<Step>& steps)
    : result_(&launch.outputs[ir::region_of(launch.attrs).product.value().output]) {
  find_ending(launch);
  // Smaller arrays are at hand anyway.
  if (result_->shape().elements() * int64_t{sizeof(float)} < cache_sizes().level2 / 2) return;
  for (const Step& step : steps) {
    const int buffer = step.access.buffer;
    if (step.streams() && buffer != result_->buffer && companions_.size() < kMostCompanions &&
        std::ranges::count(companions_, buffer, &Access::buffer) == 0) {
      companions_.push_back(step.access);
    }
  }
}

// Works back from the result, through a ceiling, a floor and a bias, to the product.
void EpilogueHints::find_ending(const Launch& launch) {
  using Line = ir::Instruction;
  const ir::Region& region = ir::region_of(launch.attrs);
  if (region.results.size() != 1) return;
  const Line* line = &region.body[region.results[0]];
  const auto is = [&](ir::Fn fn) { return line->kind == Line::Kind::Map && line->fn == fn; };
  const auto operand = [&](int side) -> const Operand* {
    const Line& arg = region.body[line->args[side]];
    return arg.kind == Line::Kind::Load ? &launch.inputs[arg.args[0]] : nullptr;
  };
  const auto take_bound = [&](ir::Fn fn, float& bound) {
    const Operand* const first = is(fn) ? operand(0) : nullptr;
    if (first == nullptr || first->source != Operand::Source::Constant ||
        std::isnan(first->constant.real())) {
      return false;
    }
    bound = static_cast<float>(first->constant.real());
    line = &region.body[line->args[1]];
    return true;
  };
  take_bound(ir::Fn::Min, ending_.most);
  if (!take_bound(ir::Fn::Max, ending_.least) && is(ir::Fn::Relu)) {
    ending_.least = 0;
    line = &region.body[line->args[0]];
  }
  if (!is(ir::Fn::Add)) return;
  const int side = operand(0) != nullptr ? 0 : 1;
  const Operand* const bias = operand(side);
  if (bias == nullptr || bias->source != Operand::Source::Buffer ||
      region.body[line->args[1 - side]].kind != Line::Kind::Product) {
    return;
  }
  const Walker walker(bias->layout);
  const int64_t width = region.product.value().type.shape[-1];
  if (walker.stride() == 1 && walker.run_length() == width && walker.period() == width)
    bias_ = bias;
}

void EpilogueHints::add_to(Resources& resources, Buffers buffers, Storage& storage) const {
  const std::byte* const result = runtime::address_of(*result_, buffers);
  for (size_t i = 0; i < companions_.size(); ++i) {
    const Access& access = companions_[i];
    storage.companions[i] =
        buffers[access.buffer] + access.walker.offset_of(0) * int64_t{sizeof(float)} - result;
  }
  resources.companions = {storage.companions.data(), companions_.size()};
  if (bias_ == nullptr) return;
  storage.ending = {data_of<float>(*bias_, buffers), ending_.least, ending_.most};
  resources.ending = &storage.ending;
}

}  // namespace impel::cpu
