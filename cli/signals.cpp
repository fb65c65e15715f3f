#include "signals.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>

namespace impel::cli {
namespace {

using Clock = std::chrono::steady_clock;

// `timeout` and its like signal both the process and its group. No hand is this quick.
constexpr std::chrono::milliseconds kEcho{50};

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();

void on_signal(int signal) {
  int none = 0;
  if (first_signal.compare_exchange_strong(none, signal)) {
    first_time = Clock::now();
  } else if (signal == SIGINT && Clock::now() - kEcho > first_time.load()) {
    std::_Exit(status_for(signal));
  }
}

}  // namespace

void survive_size_limits() { std::signal(SIGXFSZ, SIG_IGN); }

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // The one that launchers and schedulers pass on without killing.
  sigaction(SIGUSR1, &action, nullptr);
  // Ctrl-C also ends a `tee` that reads the progress, which must not prevent the save.
  std::signal(SIGPIPE, SIG_IGN);
}

int stop_signal() { return first_signal; }

}  // namespace impel::cli
