#include "backends/gpu/links.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <thread>
#include <utility>

#include "base/fail.h"

namespace impel::gpu {
namespace {

using LinkClock = runtime::Team::Clock;

constexpr std::chrono::milliseconds kBetweenLooks{100};

// Queueing a collective takes microseconds. What takes longer than this waits for another rank.
constexpr std::chrono::milliseconds kLongestSpin{2};

std::string silence_for(std::chrono::duration<double> timeout) {
  return fmt::format(
      "no answer from another rank's GPU for {} s: frozen, cut off, out of step or very slow. If "
      "that is to be expected, raise --timeout.",
      timeout.count());
}

}  // namespace

Link& Links::of(runtime::Team& team) {
  // A process that is alone may use its team on each of its devices.
  using ByDevice = std::map<const Links*, std::shared_ptr<Link>>;
  if (!team.device_link) team.device_link = std::make_shared<ByDevice>();
  std::shared_ptr<Link>& known = (*static_cast<ByDevice*>(team.device_link.get()))[this];
  if (known) return *known;
  const std::shared_ptr<Link> link(new Link{.timeout = team.timeout()}, [this](Link* own) {
    close(*own);
    delete own;
  });
  try {
    join(*link, team);
  } catch (const RunError& error) {
    if (team.size > 1) fail<RunError>("{}: {}", driver_.name(), error.what());
    link->refusal = error.what();
  }
  return *(known = link);
}

void Links::join(Link& link, runtime::Team& team) {
  const std::string id = agree_on_id(team);
  const std::string problem = settle(link, [&] {
    const runtime::Problem refusal =
        driver_.attempt(&ModuleTable::open_link, runtime::Bytes{id.data(), std::ssize(id)},
                        team.rank, team.size, &link.handle);
    if (refusal == nullptr) open_.push_back(&link);
    return refusal;
  });
  if (problem.empty()) return close_at_exit();
  if (team.size > 1) abort(problem);
  release(link, true);
  throw RunError(problem);
}

// Each rank tells its problem to the others, so that all fail at once and in the same words.
std::string Links::agree_on_id(runtime::Team& team) const {
  runtime::Bytes card;
  runtime::Bytes id;
  const runtime::Problem problem =
      driver_.attempt(&ModuleTable::prepare_link, &card, team.rank == 0 ? &id : nullptr);
  if (problem != nullptr && team.size == 1) throw RunError(problem);
  const std::vector<std::string> problems = team.exchange(problem == nullptr ? "" : problem);
  for (size_t rank = 0; rank < problems.size(); ++rank) {
    if (problems[rank].empty()) continue;
    fail<RunError>("several ranks on GPUs need NCCL, which rank {} cannot use: {}", rank,
                   problems[rank]);
  }
  const std::vector<std::string> cards = team.exchange({card.data, card.data + card.size});
  for (auto each = cards.begin(); each != cards.end(); ++each) {
    const auto first = std::ranges::find(cards, *each);
    if (first == each) continue;
    fail<RunError>(
        "ranks {} and {} are on the same GPU, which NCCL refuses. Start at most one rank for each "
        "GPU, or use --device cpu.",
        first - cards.begin(), each - cards.begin());
  }
  return team.exchange({id.data, id.data + id.size}).front();
}

std::string Links::settle(Link& link, FunctionRef<runtime::Problem()> call) {
  std::unique_lock lock(mutex_);
  if (driver_.is_stopped()) return driver_.why_stopped();
  if (const runtime::Problem problem = call()) return problem;
  for (const auto start = LinkClock::now(); !driver_.is_stopped(); lock.lock()) {
    bool ready = false;
    if (const auto problem = driver_.attempt(&ModuleTable::poll_link, link.handle, &ready)) {
      return problem;
    }
    if (ready) return "";
    const auto waited = LinkClock::now() - start;
    if (waited > link.timeout) return silence_for(link.timeout);
    lock.unlock();
    std::this_thread::yield();
    if (waited > kLongestSpin) std::this_thread::sleep_for(kLongestSpin);
  }
  return driver_.why_stopped();
}

Event Links::start(Link& link, runtime::Collective kind, std::span<const runtime::Part> parts,
                   const Event& ready, bool timed) {
  driver_.call(&ModuleTable::order, Queue::Collectives, ready.get());
  const std::string problem = settle(link, [&] {
    return driver_.attempt(&ModuleTable::collective, link.handle, kind, parts.data(),
                           static_cast<int>(parts.size()));
  });
  if (!problem.empty()) abort(problem);
  link.last = driver_.mark(Queue::Collectives, timed);  // It throws after an abort.

  const std::lock_guard lock(mutex_);
  flights_.push_back({ready, link.last, link.timeout});
  if (!is_watched_) std::thread(&Links::watch, this).detach();
  is_watched_ = true;
  return link.last;
}

void Links::watch() {
  for (;;) {
    std::this_thread::sleep_for(kBetweenLooks);
    std::unique_lock lock(mutex_);
    const std::string problem = flights_.empty() ? "" : look();
    is_watched_ = problem.empty() && !flights_.empty();
    if (is_watched_) continue;
    lock.unlock();
    if (!problem.empty()) abort(problem);
    return;
  }
}

std::string Links::look() {
  runtime::Problem problem = nullptr;
  const auto holds = [&](auto question, void* subject) {
    bool answer = false;
    if (problem == nullptr) problem = driver_.attempt(question, subject, &answer);
    return answer;
  };
  for (const Link* link : open_) holds(&ModuleTable::poll_link, link->handle);
  while (!flights_.empty() && holds(&ModuleTable::is_reached, flights_.front().over.get())) {
    flights_.pop_front();
  }
  if (!flights_.empty() && holds(&ModuleTable::is_reached, flights_.front().ready.get())) {
    Flight& oldest = flights_.front();
    if (!oldest.since) oldest.since = LinkClock::now();
    if (LinkClock::now() - *oldest.since > oldest.timeout) return silence_for(oldest.timeout);
  }
  return problem == nullptr ? "" : problem;
}

void Links::abort(const std::string& why) noexcept {
  const std::lock_guard lock(mutex_);
  driver_.stop(why);  // First, since the events that the abort lets pass must not be believed.
  flights_.clear();
  // All at once: one abort may wait for the device, where another link's collective is stuck.
  std::vector<std::jthread> aborts;
  for (Link* link : std::exchange(open_, {})) {
    void* const handle = std::exchange(link->handle, nullptr);
    aborts.emplace_back([=, this] { driver_.attempt(&ModuleTable::release_link, handle, true); });
  }
}

void Links::close(Link& link) noexcept {
  if (const std::lock_guard lock(mutex_); link.handle == nullptr) return;
  const Event last = std::exchange(link.last, nullptr);
  const bool is_over = !last || driver_.attempt(&ModuleTable::wait, last.get()) == nullptr;
  const auto flush = [&] { return driver_.attempt(&ModuleTable::flush_link, link.handle); };
  release(link, !is_over || !settle(link, flush).empty());
}

void Links::release(Link& link, bool abort) noexcept {
  std::unique_lock lock(mutex_);
  std::erase(open_, &link);
  if (open_.empty()) flights_.clear();
  void* handle = std::exchange(link.handle, nullptr);
  lock.unlock();
  if (handle != nullptr) driver_.attempt(&ModuleTable::release_link, handle, abort);
}

void Links::close_all() {
  std::unique_lock lock(mutex_);
  const std::vector<Link*> open = open_;
  lock.unlock();
  for (Link* link : open) close(*link);
}

// The world's team is older than the vendor's libraries, so it would be destroyed after they are.
void Links::close_at_exit() {
  static std::mutex mutex;
  static std::vector<Links*> all;
  const std::lock_guard lock(mutex);
  if (std::ranges::count(all, this) > 0) return;
  all.push_back(this);
  if (all.size() > 1) return;
  std::atexit([] {
    // In a new thread, since this one's `thread_local` objects are gone by then.
    for (Links* links : all) std::thread(&Links::close_all, links).join();
  });
}

}  // namespace impel::gpu
