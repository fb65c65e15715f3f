#pragma once
#include <atomic>
#include <functional>
#include <mutex>
#include <span>

#include "ir/attributes.h"
#include "runtime/device_memory.h"

namespace impel::runtime {
struct PackedInput;
}

namespace impel::detail {

/// The memory behind a tensor or a variable. It may start as a recipe, followed on first use.
/// Its elements may be on the host, on devices or on both; a null place is the host.
class Storage : public ir::Source {
 public:
  using Memory = std::shared_ptr<std::byte>;
  using Recipe = std::function<Memory()>;

  /// Memory of its own, yet to be written.
  explicit Storage(const TensorType& of_type, runtime::DeviceMemory* place = nullptr);
  /// Memory that is someone else's, and must not be written.
  Storage(const TensorType& of_type, Memory shared);
  Storage(const TensorType& of_type, Recipe recipe);

  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  [[nodiscard]] bool is_writable() const { return writable_; }

  /// The elements in `place`, where they are copied if need be.
  [[nodiscard]] std::byte* copy_in(runtime::DeviceMemory* place);
  /// Likewise, for writing: the copies elsewhere are dropped.
  [[nodiscard]] std::byte* only_copy_in(runtime::DeviceMemory* place);
  /// Another with the same elements, in `place`.
  [[nodiscard]] std::shared_ptr<Storage> duplicate_in(runtime::DeviceMemory* place);

  /// The elements as a kernel on the host wants them. That copy lasts until they are written.
  [[nodiscard]] const std::byte* packed(const runtime::PackedInput& wanted);

  /// On the host.
  [[nodiscard]] const Memory& memory();
  [[nodiscard]] std::span<std::byte> bytes() { return {memory().get(), size_t(type.bytes())}; }

 private:
  struct Copy {
    runtime::DeviceMemory* place;
    Memory block;
  };

  void bring_to_host();

  std::mutex mutex_;
  std::atomic<bool> on_host_;
  bool writable_;
  Memory memory_;
  Recipe recipe_;
  std::vector<Copy> copies_;
  std::vector<std::pair<std::string, Memory>> packed_;  // By form.
};

using StoragePtr = std::shared_ptr<Storage>;

[[nodiscard]] StoragePtr copy_of(const TensorType& type, std::span<const std::byte> bytes);

}  // namespace impel::detail
