// The contract between the core and whatever carries tensors between the ranks' host memories.
#pragma once
#include <chrono>
#include <span>
#include <string>

#include "ir/attributes.h"

namespace impel::runtime {

/// One tensor's part in a collective. An all-reduce or a broadcast may have `from` equal to `to`.
struct Transfer {
  ir::Exchange exchange;
  DType dtype;
  const std::byte* from;
  std::byte* to;
  int64_t count;  ///< The elements of the input or of the output, whichever has fewer.
};

/// Some ranks that work together. All of them start the same collectives in the same order.
class Team : public ir::Ranks {
 public:
  using Clock = std::chrono::steady_clock;

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  /// Gives a ticket for `wait`, until when the memory must stay as it is.
  [[nodiscard]] virtual int64_t start(std::span<const Transfer> transfers) = 0;
  /// Gives the time at which they were over. Throws `RunError` after `timeout()`.
  virtual Clock::time_point wait(int64_t ticket) = 0;
  /// Lets go of the memory of all that is under way. After that, `start` and `wait` throw.
  virtual void abandon() noexcept = 0;

  /// The ranks whose number is this one's, modulo `stride`, within its block of `stride * count`.
  /// Every rank must call it.
  [[nodiscard]] virtual std::shared_ptr<Team> split(int stride, int count) = 0;

  /// The longest that a rank waits for the others.
  [[nodiscard]] virtual std::chrono::duration<double> timeout() const = 0;

  /// Whether it only stands for ranks that are not there, so that programs can be planned.
  [[nodiscard]] virtual bool is_absent() const { return false; }

  /// Every rank's `text`, in their order.
  [[nodiscard]] std::vector<std::string> exchange(std::string_view text);
  /// The largest of the ranks' numbers.
  [[nodiscard]] int64_t largest(int64_t number);

  /// What a back end keeps for these ranks, such as its own library's communicator.
  std::shared_ptr<void> device_link;
};

using TeamPtr = std::shared_ptr<Team>;

[[nodiscard]] inline Team& team_of(const ir::Attrs& collective) {
  return static_cast<Team&>(*std::get<ir::CollectiveAttrs>(collective).ranks);
}

/// The first of `size` ranks, whose others are absent. With a size of 1, it is a rank alone.
[[nodiscard]] TeamPtr absent_team(int size);

}  // namespace impel::runtime
