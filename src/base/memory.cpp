#include "base/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"

namespace impel {
namespace {

// Huge pages spare large arrays most of their page faults and TLB misses.
constexpr int64_t kHugePage = int64_t{2} << 20;
// Faulting this much in takes far longer than trimming the heap does.
constexpr int64_t kLargeGrowth = int64_t{32} << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail<RunError>("out of memory: cannot allocate {}", format_bytes(bytes));
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  const bool huge = bytes >= 2 * kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    out_of_memory(bytes);
  }
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(block), std::free};
}

std::shared_ptr<std::byte> allocate_among_others(int64_t bytes) {
  constexpr int64_t kSlab = 16 * kHugePage;
  // A small model would pay more for a huge page than it gains.
  constexpr int64_t kLeast = 64 << 10;
  if (bytes < kLeast || bytes >= 2 * kHugePage) return allocate(bytes);
  thread_local std::weak_ptr<std::byte> latest;
  thread_local int64_t used = 0;
  std::shared_ptr<std::byte> slab = latest.lock();
  if (!slab || used + bytes > kSlab) {
    latest = slab = allocate(kSlab);
    used = 0;
  }
  return {slab, slab.get() + std::exchange(used, used + round_up(bytes, kAlignment))};
}

Reservation::Reservation(int64_t capacity)
    : capacity_(round_up(capacity, kHugePage)),
      mapping_(mmap(nullptr, capacity_ + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      start_(static_cast<std::byte*>(mapping_)) {
  if (mapping_ == MAP_FAILED) out_of_memory(capacity);
  start_ += -reinterpret_cast<uintptr_t>(mapping_) % kHugePage;
}

Reservation::~Reservation() { munmap(mapping_, capacity_ + kHugePage); }

std::byte* Reservation::grow(int64_t bytes) {
  if (bytes <= size_) return start_;
  // The heap keeps the pages of what was freed, such as whole weights that have been divided, and
  // nothing here can use them.
  if (bytes - size_ >= kLargeGrowth) malloc_trim(0);
  const int64_t size = round_up(bytes, kHugePage);
  if (mprotect(start_, size, PROT_READ | PROT_WRITE) != 0) out_of_memory(bytes);
  // Clearing a whole huge page would cost a small program more than its work.
  if (bytes >= kHugePage / 2) madvise(start_, size, MADV_HUGEPAGE);
  size_ = bytes;
  return start_;
}

void Reservation::empty() {
  madvise(start_, round_up(size_, kHugePage), MADV_DONTNEED);
  size_ = 0;
}

}  // namespace impel
