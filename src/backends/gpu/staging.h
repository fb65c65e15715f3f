#pragma once
#include <array>

#include "backends/gpu/pool.h"

namespace impel::gpu {

/// Uploads through two pinned buffers: the host fills one while the device empties the other.
class Staging {
 public:
  explicit Staging(const Driver& driver) : driver_(driver) {}

  /// `block` must be idle. Returns once `from` is no longer needed, which is before it has arrived.
  void upload(Block& block, const std::byte* from, int64_t bytes, int64_t offset = 0);

 private:
  struct Buffer {
    void* memory = nullptr;
    Event emptied;
  };

  const Driver& driver_;
  std::mutex mutex_;
  std::array<Buffer, 2> buffers_;
  size_t turn_ = 0;
};

}  // namespace impel::gpu
