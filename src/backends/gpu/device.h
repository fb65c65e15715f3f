#pragma once
#include <deque>
#include <list>

#include "backends/gpu/calls.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/links.h"
#include "backends/gpu/pool.h"
#include "backends/gpu/staging.h"
#include "base/function_ref.h"
#include "impel/device.h"
#include "runtime/device_memory.h"

namespace impel::gpu {

/// The block behind an address that `Device` gave out as `DeviceMemory`.
[[nodiscard]] inline Block& block_of(std::byte* name) { return *reinterpret_cast<Block*>(name); }

/// The memory for temporaries. Runs follow one another, so all of a device's programs share it.
struct Arena {
  BlockPtr block;
};

/// One GPU, and all that its programs share.
class Device final : public runtime::DeviceMemory {
 public:
  Device(std::string name, const ModuleTable& module, int index)
      : driver_(std::move(name), module, index) {}

  [[nodiscard]] const Driver& driver() const { return driver_; }
  [[nodiscard]] const runtime::DeviceFacts& facts() const { return driver_.facts(); }
  [[nodiscard]] Pool& pool() { return pool_; }

  [[nodiscard]] std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  [[nodiscard]] std::shared_ptr<std::byte> upload(const void* from, int64_t bytes) override;
  [[nodiscard]] std::shared_ptr<std::byte> duplicate(std::byte* block, int64_t bytes) override;
  void download(std::byte* block, void* to, int64_t bytes) override;

  /// Lets `give` have the work queue to itself, and returns the end of what it gave.
  Event work(FunctionRef<void()> give);
  /// Returns once both queues are empty.
  void finish();

  [[nodiscard]] std::vector<Fallback> fallbacks();

  // The rest is for use within `work`.

  /// The handle of a block that the work queue is about to use.
  [[nodiscard]] void* use(Block& block);
  void copy(Block& to, Block& from, int64_t bytes, int64_t from_offset = 0);
  /// From the host, into memory that is idle. The work that comes next finds it there.
  void overwrite(runtime::Address to, const std::byte* from, int64_t bytes);
  void launch(void* kernel, int64_t number, std::span<void* const> blocks, int64_t groups);

  /// It lasts as long as any program holds it, and its block changes only when it grows.
  [[nodiscard]] std::shared_ptr<Arena> arena(int64_t bytes);
  [[nodiscard]] Kernels& kernels() { return kernels_; }
  [[nodiscard]] Calls& calls() { return calls_; }
  [[nodiscard]] Links& links() { return links_; }
  /// The record in which to count one.
  [[nodiscard]] Fallback& fallback(const std::string& what, const std::string& reason);

 private:
  Event end_work();

  Driver driver_;
  Pool pool_{driver_};
  Staging staging_{driver_};
  // A driver for CPUs has a cache of its own, and compiles again to give a binary.
  Kernels kernels_{driver_, !driver_.facts().is_cpu};
  Calls calls_{driver_};
  Links links_{driver_};
  std::mutex work_mutex_;
  std::deque<Event> in_flight_;
  std::weak_ptr<Arena> arena_;
  std::shared_ptr<Arena> small_arena_;
  std::list<Fallback> fallbacks_;
};

}  // namespace impel::gpu
