#include "tensor/storage.h"

#include <algorithm>

#include "base/files.h"
#include "base/memory.h"
#include "runtime/backend.h"

namespace impel::detail {

Storage::Storage(const TensorType& of_type, runtime::DeviceMemory* place)
    : Source(of_type), on_host_(place == nullptr), writable_(true) {
  if (place == nullptr) {
    memory_ = allocate(type.bytes());
  } else {
    copies_.push_back({place, place->allocate(type.bytes())});
  }
}

Storage::Storage(const TensorType& of_type, Memory shared)
    : Source(of_type), on_host_(true), writable_(false), memory_(std::move(shared)) {}

Storage::Storage(const TensorType& of_type, Recipe recipe)
    : Source(of_type), on_host_(false), writable_(true), recipe_(std::move(recipe)) {}

Storage::~Storage() {
  if (!writable_ && memory_) release_if_mapped({memory_.get(), static_cast<size_t>(type.bytes())});
}

void Storage::bring_to_host() {
  if (on_host_) return;
  if (copies_.empty()) {
    memory_ = recipe_();
    recipe_ = nullptr;
  } else {
    memory_ = allocate(type.bytes());
    copies_[0].place->download(copies_[0].block.get(), memory_.get(), type.bytes());
  }
  on_host_ = true;
}

const Storage::Memory& Storage::memory() {
  if (on_host_) return memory_;
  const std::lock_guard lock(mutex_);
  bring_to_host();
  return memory_;
}

std::byte* Storage::copy_in(runtime::DeviceMemory* place) {
  if (place == nullptr) return memory().get();
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(copies_, place, &Copy::place);
  if (known != copies_.end()) return known->block.get();
  bring_to_host();
  return copies_.emplace_back(Copy{place, place->upload(memory_.get(), type.bytes())}).block.get();
}

StoragePtr Storage::duplicate_in(runtime::DeviceMemory* place) {
  if (place == nullptr) return copy_of(type, bytes());
  auto twin = std::make_shared<Storage>(type, Recipe{});
  twin->copies_.push_back({place, place->duplicate(copy_in(place), type.bytes())});
  return twin;
}

std::byte* Storage::only_copy_in(runtime::DeviceMemory* place) {
  std::byte* data = copy_in(place);
  packed_.clear();
  std::erase_if(copies_, [&](const Copy& copy) { return copy.place != place; });
  if (place != nullptr) {
    on_host_ = false;
    memory_.reset();
  }
  return data;
}

const std::byte* Storage::packed(const runtime::PackedInput& wanted) {
  const std::span<const std::byte> plain = bytes();
  const std::lock_guard lock(mutex_);
  for (const auto& [form, copy] : packed_) {
    if (form == wanted.form) return copy.get();
  }
  const Memory copy = allocate_among_others(wanted.bytes);
  wanted.pack(plain.data(), copy.get());
  // Most often nothing reads the file's pages again.
  if (!writable_) release_if_mapped(plain);
  return packed_.emplace_back(wanted.form, copy).second.get();
}

StoragePtr copy_of(const TensorType& type, std::span<const std::byte> bytes) {
  auto storage = std::make_shared<Storage>(type);
  std::ranges::copy(bytes, storage->bytes().begin());
  return storage;
}

}  // namespace impel::detail
