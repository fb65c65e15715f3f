#include "jobs/choice/timing.h"

#include <algorithm>
#include <chrono>

namespace impel {

Round time_round(const Device& device, FunctionRef<void()> call, int64_t calls) {
  wait_for(device);
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) call();
  wait_for(device);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return {calls, taken.count() / static_cast<double>(calls)};
}

std::vector<Round> time_rounds(const Device& device, FunctionRef<void()> call, double seconds) {
  const double shortest = seconds / 16;
  std::vector<Round> rounds;
  int64_t calls = 1;
  for (double spent = 0; spent < seconds;) {
    const Round round = time_round(device, call, calls);
    const double taken = round.seconds_each * static_cast<double>(calls);
    if (taken < shortest) {
      // Any round so far was long only by a hiccup.
      rounds.clear();
      calls *= taken < shortest / 8 ? 8 : 2;
    } else {
      rounds.push_back(round);
      spent += taken;
    }
  }
  return rounds;
}

double median_seconds(std::vector<Round> rounds) {
  std::ranges::sort(rounds, {}, &Round::seconds_each);
  return (rounds[(rounds.size() - 1) / 2].seconds_each + rounds[rounds.size() / 2].seconds_each) /
         2;
}

}  // namespace impel
