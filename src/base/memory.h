#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>

namespace impel {

/// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

/// Dirty memory, aligned to `kAlignment`. Throws `RunError` if there is not enough.
[[nodiscard]] std::shared_ptr<std::byte> allocate(int64_t bytes);

/// Likewise, but packed together with its kind, so that all lie in huge pages. The memory goes back
/// only with that of its neighbours, so it is for what is made together and dropped together.
[[nodiscard]] std::shared_ptr<std::byte> allocate_among_others(int64_t bytes);

/// A range of addresses that takes memory only as far as it has been grown, so growing never moves
/// it.
class Reservation {
 public:
  explicit Reservation(int64_t capacity);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  [[nodiscard]] int64_t capacity() const { return capacity_; }

  /// Makes the first `bytes`, at most `capacity`, usable, and returns their start.
  std::byte* grow(int64_t bytes);
  /// Gives all its memory back, and its contents with it. It keeps its addresses.
  void empty();

 private:
  int64_t capacity_;
  int64_t size_ = 0;
  void* mapping_;
  std::byte* start_;
};

}  // namespace impel
