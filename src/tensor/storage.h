#pragma once
#include <atomic>
#include <functional>
#include <mutex>
#include <span>

#include "ir/attributes.h"

namespace impel::detail {

/// The memory behind a tensor or a variable. It may start as a recipe, followed on first use.
class Storage : public ir::Source {
 public:
  using Memory = std::shared_ptr<std::byte>;
  using Recipe = std::function<Memory()>;

  /// Memory of its own, yet to be written.
  explicit Storage(const TensorType& of_type);
  /// Memory that is someone else's, and must not be written.
  Storage(const TensorType& of_type, Memory shared);
  Storage(const TensorType& of_type, Recipe recipe);

  [[nodiscard]] bool is_writable() const { return writable_; }

  [[nodiscard]] const Memory& memory();
  [[nodiscard]] std::span<std::byte> bytes() { return {memory().get(), size_t(type.bytes())}; }

 private:
  std::mutex mutex_;
  std::atomic<bool> filled_;
  bool writable_;
  Memory memory_;
  Recipe recipe_;
};

using StoragePtr = std::shared_ptr<Storage>;

[[nodiscard]] StoragePtr copy_of(const TensorType& type, std::span<const std::byte> bytes);

}  // namespace impel::detail
