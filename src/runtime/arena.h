#pragma once
#include <memory>

#include "base/memory.h"

namespace impel::runtime {

/// The memory for programs' temporaries. Nothing in it outlives a run, so all the programs that
/// run on one thread share one arena, which lasts as long as any of them holds it.
class Arena {
 public:
  explicit Arena(int64_t capacity) : memory_(capacity) {}

  /// Gives this thread's arena's memory back until the next run, for other work to use meanwhile.
  static void vacate();

  /// The use of this thread's arena for one run.
  class Lease {
   public:
    explicit Lease(int64_t bytes);
    ~Lease() { arena_->leased_ = false; }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    [[nodiscard]] std::byte* data() const { return data_; }
    [[nodiscard]] const std::shared_ptr<Arena>& arena() const { return arena_; }

   private:
    std::shared_ptr<Arena> arena_;
    std::byte* data_;
  };

 private:
  Reservation memory_;
  bool leased_ = false;
};

}  // namespace impel::runtime
