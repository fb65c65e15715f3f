#include "runtime/arena.h"

#include "base/machine.h"

namespace impel::runtime {
namespace {

// Room to grow in place for a model's larger programs, yet modest under a limit on addresses.
int64_t capacity_for(int64_t bytes) { return bytes + usable_memory() / 8; }

thread_local std::weak_ptr<Arena> thread_arena;

}  // namespace

void Arena::vacate() {
  if (const auto arena = thread_arena.lock(); arena && !arena->leased_) arena->memory_.empty();
}

Arena::Lease::Lease(int64_t bytes) {
  arena_ = thread_arena.lock();
  if (arena_ && arena_->leased_) {
    // A user's kernel is running a program from within another.
    arena_ = std::make_shared<Arena>(bytes);
  } else if (!arena_ || arena_->memory_.capacity() < bytes) {
    thread_arena = arena_ = std::make_shared<Arena>(capacity_for(bytes));
  }
  data_ = arena_->memory_.grow(bytes);
  arena_->leased_ = true;
}

}  // namespace impel::runtime
