#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>

namespace impel::runtime {

/// The memory of a device that does not share the host's. It lasts as long as the process.
/// A block's address only names it, and must not be followed or offset.
class DeviceMemory {
 public:
  /// Throws `RunError` if there is not enough. A block may be dropped while launches still use it.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;

  /// Both come after the launches so far, and are over when they return.
  virtual void upload(std::byte* block, const void* from, int64_t bytes) = 0;
  virtual void download(std::byte* block, void* to, int64_t bytes) = 0;

 protected:
  ~DeviceMemory() = default;
};

}  // namespace impel::runtime
