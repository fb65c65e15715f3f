#include "backends/gpu/staging.h"

#include <algorithm>
#include <cstring>

namespace impel::gpu {
namespace {

// Enough to reach the bus's full speed, and little enough to stay in the host's cache.
constexpr int64_t kBufferBytes = 2 << 20;

}  // namespace

void Staging::upload(Block& block, const std::byte* from, int64_t bytes, int64_t offset) {
  const std::lock_guard lock(mutex_);
  for (int64_t done = 0; done < bytes; done += kBufferBytes) {
    Buffer& buffer = buffers_.at(turn_++ % buffers_.size());
    if (buffer.memory == nullptr) {
      driver_.call(&ModuleTable::allocate_pinned, kBufferBytes, &buffer.memory);
    }
    driver_.wait(buffer.emptied);
    const int64_t count = std::min(kBufferBytes, bytes - done);
    std::memcpy(buffer.memory, from + done, count);
    driver_.call(&ModuleTable::upload, runtime::Address{block.handle, offset + done}, buffer.memory,
                 count);
    block.written = buffer.emptied = driver_.mark(Queue::Transfers);
    block.arriving = true;
  }
}

}  // namespace impel::gpu
