#include "backends/cpu/epilogues.h"

#include "base/caches.h"
#include "ir/region.h"

namespace impel::cpu {

EpilogueHints::EpilogueHints(const Launch& launch, const std::vector<Step>& steps)
    : result_(&launch.outputs[ir::region_of(launch.attrs).product.value().output]),
      ending_(find_ending(launch)),
      requantization_(find_requantization(launch)) {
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

void EpilogueHints::add_to(Resources& resources, Buffers buffers, Storage& storage) const {
  const std::byte* const result = runtime::address_of(*result_, buffers);
  for (size_t i = 0; i < companions_.size(); ++i) {
    const Access& access = companions_[i];
    storage.companions[i] =
        buffers[access.buffer] + access.walker.offset_of(0) * int64_t{sizeof(float)} - result;
  }
  resources.companions = {storage.companions.data(), companions_.size()};
  if (ending_) resources.ending = &(storage.ending = ending_->with(buffers));
  if (requantization_) {
    resources.requantization = &(storage.requantization = requantization_->with(buffers));
  }
}

}  // namespace impel::cpu
