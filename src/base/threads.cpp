// OpenMP is not used for this. Its runtime stops and starts threads whenever the size of the team
// changes, which here is at nearly every launch, and its waits hold on to a core for milliseconds,
// which on a busy machine is the core that the awaited thread needs.
#include "base/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"

namespace impel {
namespace {

// A counter that threads wait on. It has a cache line to itself.
class alignas(kAlignment) Signal {
 public:
  [[nodiscard]] uint32_t value() const { return value_; }

  void advance() {
    ++value_;
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, INT32_MAX);
  }

  // Most waits are over sooner than a sleeper could be woken. Yielding in between, as
  // `std::atomic::wait` does, would hand a busy machine a whole time slice at each.
  void wait_past(uint32_t seen) {
    constexpr std::chrono::microseconds kPatience{100};
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (std::chrono::steady_clock::now() < deadline) {
      if (value_ != seen) return;
    }
    ++sleepers_;
    while (value_ == seen) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleepers_;
  }

 private:
  void futex(int operation, uint32_t argument) {
    syscall(SYS_futex, &value_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> value_ = 0;
  std::atomic<int> sleepers_ = 0;
};

// The system likes to wake a thread on the core of its waker, and may then leave the two to take
// turns there for tens of milliseconds while another core is idle. Threads are not pinned, though,
// since other programs may need the cores.
void move_off(int core) {
  constexpr std::chrono::milliseconds kBetweenMoves{4};
  thread_local std::chrono::steady_clock::time_point next_move;
  if (sched_getcpu() != core || std::chrono::steady_clock::now() < next_move) return;
  next_move = std::chrono::steady_clock::now() + kBetweenMoves;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

thread_local bool in_parallel = false;

// How many tasks of a worker's share have been claimed, and how many of those by others.
struct alignas(kAlignment) Claims {
  bool take(int64_t share) {
    if (all >= share) return false;  // Looking leaves the line in its owner's cache.
    return all++ < share;
  }

  std::atomic<int64_t> all = 0;
  std::atomic<int64_t> by_others = 0;
};

}  // namespace

class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    body_ = {};
    for (Helper& helper : helpers_) helper.start.advance();
  }

  void run(int count, FunctionRef<void(Worker)> body) {
    while (std::ssize(helpers_) < count - 1) hire();
    while (std::ssize(claims_) < count) claims_.emplace_back();
    if (std::exchange(was_claimed_, false)) {
      for (Claims& claims : claims_) {
        claims.all.store(0, std::memory_order_relaxed);
        claims.by_others.store(0, std::memory_order_relaxed);
      }
    }
    body_ = body;
    count_ = count;
    core_ = sched_getcpu();
    for (int i = 0; i < count - 1; ++i) helpers_[i].start.advance();
    in_parallel = true;
    work(0);
    in_parallel = false;
  }

  void meet(int count, bool wait) {
    const uint32_t round = rounds_.value();
    if (++arrived_ == count) {
      arrived_ = 0;
      rounds_.advance();
    } else if (wait) {
      rounds_.wait_past(round);
    }
  }

  void take_tasks(Worker worker, int64_t tasks, FunctionRef<void(int64_t)> visit) {
    if (worker.index == 0) was_claimed_ = true;
    for (int turn = 0; turn < worker.count; ++turn) {
      const Worker owner{(worker.index + turn) % worker.count, worker.count};
      Claims& claims = claims_[owner.index];
      const Range share = owner.share(tasks);
      for (int64_t next = share.begin; claims.take(share.size());) {
        visit(turn == 0 ? next++ : share.end - ++claims.by_others);
      }
    }
  }

 private:
  struct Helper {
    Signal start;
    std::jthread thread;
  };

  void work(int index) {
    const int count = count_;
    body_({index, count, this});
    meet(count, index == 0);
  }

  void serve(Signal& start, int index) {
    in_parallel = true;
    for (uint32_t served = 0;; ++served) {
      start.wait_past(served);
      if (!body_) return;
      move_off(core_);
      work(index);
    }
  }

  void hire() {
    Helper& helper = helpers_.emplace_back();
    const int index = static_cast<int>(helpers_.size());
    try {
      helper.thread = std::jthread(&Team::serve, this, std::ref(helper.start), index);
    } catch (const std::system_error& error) {
      helpers_.pop_back();
      fail<RunError>("cannot start {} threads: {}", index + 1, error.what());
    }
  }

  FunctionRef<void(Worker)> body_;
  int count_ = 1;
  int core_ = 0;  // The caller's.
  alignas(kAlignment) std::atomic<int> arrived_ = 0;
  Signal rounds_;
  std::deque<Claims> claims_;
  bool was_claimed_ = false;    // The caller's alone.
  std::deque<Helper> helpers_;  // Last, so that they are joined before the rest is gone.
};

void Worker::for_tasks(int64_t tasks, FunctionRef<void(int64_t)> visit) const {
  if (tasks > count && count > 1) return team->take_tasks(*this, tasks, visit);
  for (int64_t task = share(tasks).begin; task < share(tasks).end; ++task) visit(task);
}

void Worker::barrier() const {
  if (count > 1) team->meet(count, true);
}

void parallel(int threads, FunctionRef<void(Worker)> body) {
  if (threads <= 1 || in_parallel) return body({});
  thread_local std::unique_ptr<Team> team;
  // A child of fork has none of the helpers, so it can neither wait for them nor join them.
  [[maybe_unused]] static const int kForgetsAtFork =
      pthread_atfork(nullptr, nullptr, [] { std::ignore = team.release(); });
  if (!team) team = std::make_unique<Team>();
  team->run(threads, body);
}

}  // namespace impel
