#pragma once
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/gpu/emit/prelude.h"
#include "runtime/device_memory.h"
#include "runtime/module_table.h"

namespace impel::gpu {

/// One device of a module. Every failure of the module's is thrown as a `RunError`.
class Device final : public runtime::DeviceMemory {
 public:
  Device(std::string name, const runtime::ModuleTable& module, Dialect dialect, int index);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const runtime::DeviceFacts& facts() const { return facts_; }

  [[nodiscard]] std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  void upload(std::byte* block, const void* from, int64_t bytes) override;
  void download(std::byte* block, void* to, int64_t bytes) override;

  /// Must be held for the calls below, and through all the launches of a run.
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  /// A kernel for each of `texts`. Those that are new are compiled together, which is far quicker.
  [[nodiscard]] std::vector<void*> kernels(std::span<const std::string> texts);

  /// The arena that the device's programs share. It lasts as long as any of them holds it.
  [[nodiscard]] std::shared_ptr<std::byte> arena(int64_t bytes);

  void launch(void* kernel, int64_t number, std::span<void* const> blocks, int64_t groups);

 private:
  void check(runtime::Problem problem) const;

  std::string name_;
  const runtime::ModuleTable& module_;
  Dialect dialect_;
  void* handle_ = nullptr;
  runtime::DeviceFacts facts_;
  std::mutex mutex_;
  std::unordered_map<std::string, void*> kernels_;
  std::weak_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

/// Zero also if the module cannot be loaded.
[[nodiscard]] int count_opencl_devices();

/// Opens it on first asking, for good. Throws `Error` with the cause and the cure.
Device& open_opencl(int index);

}  // namespace impel::gpu
