#pragma once
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/gpu/driver.h"
#include "base/function_ref.h"
#include "runtime/team.h"

namespace impel::gpu {

/// What joins this rank's device to those of the others in its team: on CUDA, an NCCL communicator.
struct Link {
  /// Why a rank that is alone has none, or empty. Several cannot do without.
  std::string refusal;
  void* handle = nullptr;  ///< Null once it has been released.
  std::chrono::duration<double> timeout{};
  Event last;  ///< The end of its latest collective.
};

/// A device's links, and the watch over their collectives.
///
/// A collective that a rank never joins does not end, and the host can then be stuck in any call of
/// the driver, such as a launch into a full queue. So it is a thread that watches for errors and
/// time-outs. It stops the driver and aborts every link, which lets that call return and throw.
class Links {
 public:
  explicit Links(Driver& driver) : driver_(driver) {}

  /// On first asking it is made, by all the team's ranks together. It lasts as long as the team.
  [[nodiscard]] Link& of(runtime::Team& team);

  /// Queues a collective to follow `ready`, and returns its end.
  [[nodiscard]] Event start(Link& link, runtime::Collective kind,
                            std::span<const runtime::Part> parts, const Event& ready, bool timed);

  /// Ends all that is under way. What that leaves is not to be read, so the driver stops for good.
  void abort(const std::string& why) noexcept;

 private:
  struct Flight {
    Event ready;
    Event over;
    std::chrono::duration<double> timeout;
    /// When it was first seen to wait for nothing but the other ranks.
    std::optional<runtime::Team::Clock::time_point> since = {};
  };

  void join(Link& link, runtime::Team& team);
  [[nodiscard]] std::string agree_on_id(runtime::Team& team) const;
  /// Makes a call on the link, and waits until it has taken effect. Returns what went wrong.
  [[nodiscard]] std::string settle(Link& link, FunctionRef<runtime::Problem()> call);
  void close(Link& link) noexcept;
  void release(Link& link, bool abort) noexcept;
  void close_all();
  void close_at_exit();

  void watch();
  /// Needs the mutex. Returns what has gone wrong.
  [[nodiscard]] std::string look();

  Driver& driver_;
  // Over what follows, and over each call on an open link, during which it must not be aborted.
  std::mutex mutex_;
  std::vector<Link*> open_;
  std::deque<Flight> flights_;
  bool is_watched_ = false;
};

}  // namespace impel::gpu
