// Device memory and pinned memory, and copies between them.
#include "simulator/fakes/memory.h"

#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstring>

#include "base/arithmetic.h"
#include "simulator/fakes/streams.h"

namespace impel::simulator {
namespace {

// The largest size of a page, on any system.
constexpr int64_t kPage = 1 << 16;
constexpr int64_t kAlignment = 256;

struct Block {
  Place place;
  int64_t bytes;
  char* mapping;
  int64_t mapped_bytes;
};

struct Memory {
  std::map<const char*, Block> blocks;
  int64_t used = 0;
};

const std::pair<const char* const, Block>* block_at(const void* address) {
  const auto& blocks = lasting<Memory>().blocks;
  const auto* byte = static_cast<const char*>(address);
  auto found = blocks.upper_bound(byte);
  if (found == blocks.begin()) return nullptr;
  --found;
  return byte < found->first + found->second.bytes ? &*found : nullptr;
}

// A block ends against a page that cannot be touched, so a kernel that overruns it crashes.
void allocate(void** result, int64_t bytes, Place place) {
  forbid_during_capture();
  *result = nullptr;
  if (bytes == 0) return;
  Memory& memory = lasting<Memory>();
  const bool on_device = place == Place::Device;
  if (bytes < 0 || (on_device && bytes > knobs().memory_bytes - memory.used)) {
    return answer(cudaErrorMemoryAllocation);
  }
  const int64_t open = round_up(bytes, kPage);
  auto* mapping = static_cast<char*>(
      mmap(nullptr, open + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping == MAP_FAILED || mprotect(mapping + kPage, open, PROT_READ | PROT_WRITE) != 0) {
    return answer(cudaErrorMemoryAllocation);
  }
  char* start = mapping + kPage + open - round_up(bytes, kAlignment);
  std::memset(start, kDirt, round_up(bytes, kAlignment));
  memory.blocks.emplace(start, Block{place, bytes, mapping, open + 2 * kPage});
  if (on_device) memory.used += bytes;
  ++(on_device ? tally().allocations : tally().pinned_allocations);
  *result = start;
}

// CUDA is not bound to wait for the device here, so this does not.
void release(void* address, Place place) {
  forbid_during_capture();
  if (address == nullptr) return;
  const auto* found = block_at(address);
  require(found != nullptr && found->first == address && found->second.place == place,
          "{} is not the start of a live allocation of this kind", address);
  const auto [start, block] = *found;
  require(!is_queued_on(start, start + block.bytes), "queued work still uses {}", address);
  munmap(block.mapping, block.mapped_bytes);
  if (place == Place::Device) lasting<Memory>().used -= block.bytes;
  lasting<Memory>().blocks.erase(start);
}

void require_side(std::string_view what, const void* address, int64_t bytes, bool on_device) {
  require(address != nullptr, "{} is null", what);
  if (on_device) return require_on_device(what, address, bytes);
  require(place_of(address) != Place::Device, "{} is on the device, not on the host", what);
  if (place_of(address) == Place::Pinned) require_reachable(what, address, bytes);
}

void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return;
  const bool inferred = kind == cudaMemcpyDefault;
  const bool within = kind == cudaMemcpyDeviceToDevice;
  const bool to_device =
      inferred ? place_of(to) == Place::Device : within || kind == cudaMemcpyHostToDevice;
  const bool from_device =
      inferred ? place_of(from) == Place::Device : within || kind == cudaMemcpyDeviceToHost;
  require_side("the destination", to, bytes, to_device);
  require_side("the source", from, bytes, from_device);
  const auto* source = static_cast<const char*>(from);
  require(source + bytes <= to || static_cast<char*>(to) + bytes <= source, "the sides overlap");

  Work work{.run = [=] { std::memcpy(to, from, bytes); },
            .accesses = {Access(from, bytes, false), Access(to, bytes, true)}};
  for (const void* side : {from, static_cast<const void*>(to)}) {
    if (place_of(side) != Place::Pageable) {
      work.addresses.push_back(side);
    } else if (is_capturing(stream)) {
      void_capture(stream, cudaErrorStreamCaptureUnsupported, "pageable memory cannot be captured");
    }
  }
  // Pageable memory is staged before the call returns. Pinned memory is read when the copy runs.
  if (place_of(from) == Place::Pageable) {
    work.run = [=, staged = std::string(source, bytes)] { std::memcpy(to, staged.data(), bytes); };
  }
  submit(stream, std::move(work));
  if (to_device != from_device) ++(to_device ? tally().uploads : tally().downloads);
}

}  // namespace

Place place_of(const void* address) {
  const auto* found = block_at(address);
  return found == nullptr ? Place::Pageable : found->second.place;
}

void require_reachable(std::string_view what, const void* address, int64_t bytes) {
  const auto* found = block_at(address);
  require(found != nullptr, "{} at {} is in no live allocation", what, address);
  const int64_t room = found->first + found->second.bytes - static_cast<const char*>(address);
  require(bytes <= room, "{} needs {} bytes, but its allocation ends after {}", what, bytes, room);
}

void require_on_device(std::string_view what, const void* address, int64_t bytes,
                       int64_t alignment) {
  require_reachable(what, address, bytes);
  require(place_of(address) == Place::Device, "{} is on the host, not on the device", what);
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0,
          "{} at {} is not aligned to {} bytes", what, address, alignment);
}

int64_t used_bytes() {
  int64_t used = 0;
  guarded(__func__, [&] { used = lasting<Memory>().used; });
  return used;
}

}  // namespace impel::simulator

using namespace impel::simulator;

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return guarded(__func__, [&] { allocate(address, bytes, Place::Device); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return guarded(__func__, [&] { allocate(address, bytes, Place::Pinned); });
}

cudaError_t cudaFree(void* address) {
  return guarded(__func__, [&] { release(address, Place::Device); });
}

cudaError_t cudaFreeHost(void* address) {
  return guarded(__func__, [&] { release(address, Place::Pinned); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return guarded(__func__, [&] {
    *total = knobs().memory_bytes;
    *free = std::max<int64_t>(0, knobs().memory_bytes - lasting<Memory>().used);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return guarded(__func__, [&] { copy(to, from, bytes, kind, stream); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return guarded(__func__, [&] {
    require_on_device("the destination", to, bytes);
    submit(stream, {.run = [=] { std::memset(to, value, bytes); },
                    .addresses = {to},
                    .accesses = {Access(to, bytes, true)}});
  });
}
