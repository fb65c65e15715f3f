#include "simulator/fakes/cudnn.h"

#include "simulator/fakes/algorithms.h"
#include "simulator/fakes/memory.h"

namespace impel::simulator {
namespace {

auto with_description(const runtime::LibraryCall& call, const auto& function) {
  if (const auto* conv = std::get_if<runtime::ConvCall>(&call.work)) return function(*conv);
  return function(std::get<runtime::AttentionCall>(call.work));
}

}  // namespace

cudaError_t plan_in_cudnn(const runtime::LibraryCall& call, int* algorithms, const char** refusal) {
  return guarded(__func__, [&] {
    forbid_during_capture();
    *refusal = with_description(call, [&](const auto& work) { return check(call, work); });
    if (knobs().refusal == Refusal::Everything) *refusal = "it is set to refuse";
    *algorithms = *refusal == nullptr ? algorithms_within(call.workspace_bytes) : 0;
  });
}

cudaError_t run_in_cudnn(const runtime::LibraryCall& call, int algorithm,
                         std::span<void* const> operands, void* workspace, cudaStream_t stream) {
  return guarded(__func__, [&] {
    require(algorithm < algorithms_within(call.workspace_bytes), "no such algorithm was offered");
    const auto work = [&](const auto& description) { return work_of(call, description, operands); };
    submit_library_call(stream, with_description(call, work), algorithm, workspace);
  });
}

void Operands::add(std::string_view name, const void* address, int64_t bytes, bool written) {
  require_on_device(name, address, bytes, 16);
  const Access access(address, bytes, written);
  for (const Range& other : ranges_) {
    require(!access.conflicts_with(other.access), "{} overlaps {}", name, other.name);
  }
  ranges_.push_back({name, access});
}

Work Operands::used_by(std::function<void()> run) const {
  Work work{.run = std::move(run)};
  for (const Range& range : ranges_) {
    work.addresses.push_back(range.access.begin);
    work.accesses.push_back(range.access);
  }
  return work;
}

}  // namespace impel::simulator
