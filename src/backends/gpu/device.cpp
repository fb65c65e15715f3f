#include "backends/gpu/device.h"

#include <algorithm>
#include <bit>

#include "backends/gpu/emit/prelude.h"

namespace impel::gpu {
namespace {

using runtime::Address;

// How far the host may run ahead. That hides its hiccups, and bounds the batches that are waiting.
constexpr size_t kMostInFlight = 8;

// An arena up to this size is kept when no program holds it, for the next small computation.
constexpr int64_t kSmallArena = 16 << 20;

std::shared_ptr<std::byte> name_of(const BlockPtr& block) {
  return {block, reinterpret_cast<std::byte*>(block.get())};
}

}  // namespace

std::shared_ptr<std::byte> Device::allocate(int64_t bytes) {
  return name_of(pool_.take(bytes, Pool::Use::Work));
}

std::shared_ptr<std::byte> Device::upload(const void* from, int64_t bytes) {
  const BlockPtr block = pool_.take(bytes, Pool::Use::Upload);
  staging_.upload(*block, static_cast<const std::byte*>(from), bytes);
  return name_of(block);
}

std::shared_ptr<std::byte> Device::duplicate(std::byte* block, int64_t bytes) {
  const BlockPtr twin = pool_.take(bytes, Pool::Use::Work);
  if (block_of(block).verify) block_of(block).verify();
  twin->written = work([&] { copy(*twin, block_of(block), bytes); });
  return name_of(twin);
}

void Device::download(std::byte* block, void* to, int64_t bytes) {
  const Block& from = block_of(block);
  if (from.verify) from.verify();
  driver_.wait(from.written);
  if (bytes > 0) driver_.call(&ModuleTable::download, to, Address{from.handle}, bytes);
}

Event Device::work(FunctionRef<void()> give) {
  const std::lock_guard lock(work_mutex_);
  try {
    give();
  } catch (...) {
    end_work();  // What it did give may use blocks that are about to be freed.
    throw;
  }
  return end_work();
}

Event Device::end_work() {
  if (in_flight_.size() == kMostInFlight) {
    driver_.wait(in_flight_.front());
    in_flight_.pop_front();
  }
  pool_.note_work(in_flight_.emplace_back(driver_.mark(Queue::Work)));
  return in_flight_.back();
}

void Device::finish() {
  driver_.wait(driver_.mark(Queue::Transfers));
  std::unique_lock lock(work_mutex_);
  const Event last = in_flight_.empty() ? nullptr : in_flight_.back();
  lock.unlock();
  driver_.wait(last);
}

std::vector<Fallback> Device::fallbacks() {
  const std::lock_guard lock(work_mutex_);
  return {fallbacks_.begin(), fallbacks_.end()};
}

void* Device::use(Block& block) {
  if (block.arriving) driver_.call(&ModuleTable::order, Queue::Work, block.written.get());
  block.arriving = false;
  return block.handle;
}

void Device::copy(Block& to, Block& from, int64_t bytes, int64_t from_offset) {
  const Address target{use(to)};
  const Address source{use(from), from_offset};
  if (bytes > 0) driver_.call(&ModuleTable::copy, target, source, bytes);
}

void Device::overwrite(Address to, const std::byte* from, int64_t bytes) {
  Block block{.handle = to.block};
  staging_.upload(block, from, bytes, to.offset);
  std::ignore = use(block);
}

void Device::launch(void* kernel, int64_t number, std::span<void* const> blocks, int64_t groups) {
  if (groups == 0) return;
  driver_.call(&ModuleTable::launch, kernel, number, blocks.data(), static_cast<int>(blocks.size()),
               groups, kGroupThreads);
}

std::shared_ptr<Arena> Device::arena(int64_t bytes) {
  std::shared_ptr<Arena> shared = arena_.lock();
  if (!shared) arena_ = shared = std::make_shared<Arena>();
  if (shared->block && shared->block->bytes >= bytes) return shared;
  const bool small = bytes <= kSmallArena;
  small_arena_ = small ? shared : nullptr;
  shared->block = nullptr;  // First, so that the old and the new are never held together.
  shared->block =
      pool_.take(small ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes))) : bytes,
                 Pool::Use::Arena);
  return shared;
}

Fallback& Device::fallback(const std::string& what, const std::string& reason) {
  const auto known = std::ranges::find_if(
      fallbacks_, [&](const Fallback& old) { return old.work == what && old.reason == reason; });
  return known != fallbacks_.end() ? *known : fallbacks_.emplace_back(Fallback{what, reason});
}

}  // namespace impel::gpu
