#pragma once
#include "runtime/backend.h"
#include "runtime/team.h"

namespace impel::runtime {

/// The collectives of one run of a plan whose buffers are in the host's memory.
class Exchanges {
 public:
  /// If `seconds` is not empty, it takes how long each was under way.
  explicit Exchanges(std::span<double> seconds = {}) : seconds_(seconds) {}
  /// A run that throws leaves none of them writing to its memory.
  ~Exchanges();
  Exchanges(const Exchanges&) = delete;
  Exchanges& operator=(const Exchanges&) = delete;

  void start(const compiler::Launch& launch, Buffers buffers);
  /// For the oldest.
  void wait();

 private:
  struct Started {
    Team* team;
    int64_t ticket;
    Team::Clock::time_point time;
  };

  std::span<double> seconds_;
  std::vector<Started> started_;
  size_t ended_ = 0;
};

}  // namespace impel::runtime
