#include "distributed/courier.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace impel::distributed {
namespace {

using namespace std::chrono_literals;

// MPI takes scratch memory for each call that is under way.
constexpr size_t kMostInFlight = 8;

// The thread shares its cores with the step, so it looks in seldom, and then for as long as there
// is anything to do. A look that takes a while has moved data, though no call may have ended.
constexpr auto kPause = 250us;
constexpr auto kIdleLook = 20us;

// A long wait is for a rank that is saving or reading, and need not burn a core.
constexpr auto kLongWait = 100ms;
constexpr auto kRollCall = 1s;

// The tags of a roll call.
constexpr int kWhoIsThere = 0;
constexpr int kHere = 1;

}  // namespace

Courier::Courier(const mpi::Table& table, const mpi::Member& world, Seconds timeout)
    : table_(table), world_(world), timeout_(timeout), thread_([this] { work(); }) {}

Courier::~Courier() {
  abandon();
  thread_.join();
}

void Courier::check(mpi::Problem problem) {
  if (problem == nullptr) return;
  failure_ = fmt::format("MPI failed: {}", problem);
  check_usable();
}

void Courier::check_usable() const {
  if (!failure_.empty()) throw RunError(failure_);
}

// Gives whether any call has ended.
bool Courier::advance() {
  const size_t ended = std::erase_if(flights_, [&](const Flight& flight) {
    bool over = false;
    check(table_.test(flight.request, &over));
    if (over) {
      ++flight.errand->over;
      flight.errand->ended = last_progress_ = Clock::now();
    }
    return over;
  });
  while (!queue_.empty() && flights_.size() < kMostInFlight) {
    Errand& errand = *queue_.front();
    mpi::Request request{};
    check(table_.start(errand.among, &errand.calls[errand.started++], &request));
    flights_.push_back({request, &errand});
    if (errand.started == errand.calls.size()) queue_.pop_front();
  }
  return ended > 0;
}

void Courier::work() try {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [&] { return !flights_.empty() || !failure_.empty(); });
    lock.unlock();
    std::this_thread::sleep_for(kPause);
    lock.lock();
    if (!failure_.empty()) return;
    for (auto look = Clock::now(); advance() || Clock::now() - look > kIdleLook;) {
      look = Clock::now();
    }
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next caller is given `failure_`.
}

int64_t Courier::start(mpi::Communicator among, std::vector<mpi::Call> calls) {
  const std::lock_guard lock(mutex_);
  check_usable();
  Errand& errand = errands_[next_ticket_] = {among, std::move(calls), 0, 0, Clock::now()};
  if (!errand.calls.empty()) queue_.push_back(&errand);
  advance();
  if (!flights_.empty()) has_work_.notify_one();
  return next_ticket_++;
}

Courier::Clock::time_point Courier::wait(int64_t ticket) {
  const std::lock_guard lock(mutex_);
  const Errand& errand = errands_.at(ticket);
  last_progress_ = Clock::now();
  for (check_usable(); errand.over < errand.calls.size();) {
    if (advance()) continue;
    const auto waited = Clock::now() - last_progress_;
    if (waited > timeout()) give_up();
    if (waited > kLongWait) {
      answer_roll_calls();
      std::this_thread::sleep_for(kIdleLook);
    } else {
      std::this_thread::yield();
    }
  }
  return errands_.extract(ticket).mapped().ended;
}

void Courier::answer_roll_calls() {
  for (int rank = 0;;) {
    check(table_.receive_signal(world_.communicator, kWhoIsThere, &rank));
    if (rank < 0) return;
    check(table_.signal(world_.communicator, rank, kHere));
  }
}

// Only a rank that is itself waiting answers.
std::vector<int> Courier::missing_ranks() {
  std::vector<int> missing(world_.size);
  std::iota(missing.begin(), missing.end(), 0);
  std::erase(missing, world_.rank);
  for (const int rank : missing) check(table_.signal(world_.communicator, rank, kWhoIsThere));
  for (const auto end = Clock::now() + kRollCall; Clock::now() < end;) {
    answer_roll_calls();
    int rank = 0;
    check(table_.receive_signal(world_.communicator, kHere, &rank));
    if (std::erase(missing, rank) == 0) std::this_thread::sleep_for(kPause);
  }
  return missing;
}

void Courier::give_up() {
  const std::vector<int> missing = missing_ranks();
  failure_ =
      missing.empty()
          ? fmt::format("the ranks have waited {} s for one another, so they are out of step",
                        timeout().count())
          : fmt::format(
                "no answer from rank{} {} for {} s: frozen, cut off or very slow. If that is to be "
                "expected, raise --timeout.",
                missing.size() == 1 ? "" : "s", fmt::join(missing, ", "), timeout().count());
  throw RunError(failure_);
}

void Courier::abandon() noexcept {
  const std::lock_guard lock(mutex_);
  if (failure_.empty()) failure_ = "the ranks are out of step, since one failed in mid-exchange";
  has_work_.notify_one();
}

mpi::Member Courier::split(mpi::Communicator whole, int colour) {
  const std::lock_guard lock(mutex_);
  check_usable();
  mpi::Member part{};
  check(table_.split(whole, colour, &part));
  return part;
}

void Courier::leave() noexcept {
  // MPI's own farewell has no time-out.
  try {
    int32_t nothing = 0;
    wait(start(world_.communicator,
               {{mpi::Call::Kind::AllReduce, DType::I32, &nothing, &nothing, 1}}));
  } catch (const Error&) {
    abort(1);
  }
  abandon();
  table_.leave();
}

void Courier::abort(int status) noexcept {
  abandon();
  table_.abort(status);
}

}  // namespace impel::distributed
