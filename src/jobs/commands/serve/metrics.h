// What the server counts, for Prometheus. Any thread may use it.
#pragma once
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace impel::serve {

class Metrics {
 public:
  void count_request(std::string_view route, int status, double seconds);
  [[nodiscard]] std::string to_text() const;

  std::atomic<int64_t> waiting = 0;  ///< Requests.
  std::atomic<int64_t> running = 0;  ///< Samples, or texts being written.
  std::atomic<int64_t> abandoned = 0;
  std::atomic<int64_t> batches = 0;
  std::atomic<int64_t> samples = 0;  ///< In those. Each token that is written is one.
  std::atomic<int64_t> prompt_tokens = 0;
  std::atomic<int64_t> generated_tokens = 0;

 private:
  static constexpr std::array kBounds{0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0};

  struct Route {
    std::map<int, int64_t> by_status;
    std::array<int64_t, kBounds.size()> within{};
    int64_t count = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Route> routes_;
};

}  // namespace impel::serve
