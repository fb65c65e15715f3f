#pragma once
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "distributed/mpi/table.h"
#include "runtime/team.h"

namespace impel::distributed {

/// Sees MPI's non-blocking calls through. They move only while someone is calling MPI, so a thread
/// does so now and then while the program computes, and whoever waits does so without pause.
class Courier {
 public:
  using Clock = runtime::Team::Clock;
  using Seconds = std::chrono::duration<double>;

  Courier(const mpi::Table& table, const mpi::Member& world, Seconds timeout);
  ~Courier();
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  // As in `runtime::Team`.
  [[nodiscard]] int64_t start(mpi::Communicator among, std::vector<mpi::Call> calls);
  Clock::time_point wait(int64_t ticket);
  void abandon() noexcept;

  [[nodiscard]] mpi::Member split(mpi::Communicator whole, int colour);
  [[nodiscard]] Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  /// Waits for all the ranks to get here, and ends MPI. If they do not, it ends them.
  void leave() noexcept;
  void abort(int status) noexcept;

 private:
  struct Errand {
    mpi::Communicator among;
    std::vector<mpi::Call> calls;
    size_t started = 0;
    size_t over = 0;
    Clock::time_point ended;
  };

  struct Flight {
    mpi::Request request;
    Errand* errand;
  };

  // These need the mutex.
  void check(mpi::Problem problem);
  void check_usable() const;
  bool advance();
  void answer_roll_calls();
  [[nodiscard]] std::vector<int> missing_ranks();
  [[noreturn]] void give_up();

  void work();

  const mpi::Table& table_;
  mpi::Member world_;
  std::atomic<Seconds> timeout_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::map<int64_t, Errand> errands_;  // Until they are waited for.
  std::deque<Errand*> queue_;          // Those with calls yet to start.
  std::vector<Flight> flights_;
  int64_t next_ticket_ = 0;
  Clock::time_point last_progress_;
  std::string failure_;
  std::thread thread_;
};

}  // namespace impel::distributed
