#include "jobs/agreement.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "tensor/devices.h"

namespace impel {
namespace {

// Names and values, each ended by a zero. It must never change, or versions could not be compared.
std::string packed(const Facts& facts) {
  std::string text;
  for (const auto& [name, value] : facts) text += fmt::format("{0}{2}{1}{2}", name, value, '\0');
  return text;
}

Facts unpacked(std::string_view text) {
  const auto take = [&] {
    const std::string word(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  Facts facts;
  while (!text.empty()) {
    std::string& value = facts[take()];
    value = take();
  }
  return facts;
}

std::string differences(Facts first, Facts other) {
  constexpr size_t kLongest = 200;
  const auto shown = [](const std::string& value) {
    if (value.size() > kLongest) return value.substr(0, kLongest) + "...";
    return value.empty() ? "not set" : value;
  };
  for (const auto& [name, value] : first) other.try_emplace(name);
  std::string text;
  for (const auto& [name, value] : other) {
    if (value == first[name]) continue;
    text += fmt::format("{}{} is {} there, and {} on rank 0", text.empty() ? "" : "; ", name,
                        shown(value), shown(first[name]));
  }
  return text;
}

std::string kind_of(std::string_view device) {
  return std::string(device.substr(0, device.find(':')));
}

int count_gpus(const std::string& kind) {
  const auto is_usable = [](const detail::ListedGpu& gpu) { return gpu.info.problem.empty(); };
  return static_cast<int>(std::ranges::count_if(detail::list_gpus(kind), is_usable));
}

}  // namespace

void agree(const ProcessGroup& group, Facts facts) {
  if (group.size() == 1) return;
  facts.try_emplace("the version of Impel", IMPEL_VERSION);
  const std::vector<std::string> all = group.exchange(packed(facts));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    const std::string text = differences(unpacked(all[0]), unpacked(all[rank]));
    if (!text.empty()) fail("rank {} was given another job: {}", rank, text);
  }
}

Facts facts_of(const Parallelism& parallelism) {
  const auto& [group, sharding, tensor_parallel, bf16_gradients, sync_batch_norm] = parallelism;
  return {{"the sharding", std::string(sharding ? name_of(*sharding) : "automatic")},
          {"the tensor-parallel degree", std::to_string(tensor_parallel)},
          {"the gradients' type", bf16_gradients ? "bf16" : "f32"},
          {"batch norm", sync_batch_norm ? "synchronised" : "local"}};
}

Facts facts_of(const Placement& placement) {
  return {{"the device", kind_of(placement.device.name())},
          {"the precision", std::string(name_of(placement.precision))}};
}

// Timing the devices would not do, since the ranks would disturb one another and might disagree.
Execution for_rank(Execution execution, const ProcessGroup& group) {
  if (group.size() == 1) return execution;
  const bool is_open = detail::is_automatic(execution.device);
  if (is_open && detail::default_device_is_set()) return execution;
  if (execution.threads == 0) execution.threads = group.cores();
  const std::string kind = is_open ? "cuda" : lower_case(execution.device);
  const int gpus = kind == "cuda" || kind == "opencl" ? count_gpus(kind) : 0;
  // A launcher may show each rank only its own GPU.
  if (gpus > 0) execution.device = fmt::format("{}:{}", kind, group.local_rank() % gpus);
  if (gpus == 0 && is_open) execution.device = "cpu";
  return execution;
}

}  // namespace impel
