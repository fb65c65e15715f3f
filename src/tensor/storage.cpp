#include "tensor/storage.h"

#include <algorithm>

#include "base/memory.h"

namespace impel::detail {

Storage::Storage(const TensorType& of_type)
    : Source(of_type), filled_(true), writable_(true), memory_(allocate(type.bytes())) {}

Storage::Storage(const TensorType& of_type, Memory shared)
    : Source(of_type), filled_(true), writable_(false), memory_(std::move(shared)) {}

Storage::Storage(const TensorType& of_type, Recipe recipe)
    : Source(of_type), filled_(false), writable_(true), recipe_(std::move(recipe)) {}

const Storage::Memory& Storage::memory() {
  if (filled_) return memory_;
  const std::lock_guard lock(mutex_);
  if (!filled_) {
    memory_ = recipe_();
    recipe_ = nullptr;
    filled_ = true;
  }
  return memory_;
}

StoragePtr copy_of(const TensorType& type, std::span<const std::byte> bytes) {
  auto storage = std::make_shared<Storage>(type);
  std::ranges::copy(bytes, storage->bytes().begin());
  return storage;
}

}  // namespace impel::detail
