#pragma once
#include <functional>
#include <span>
#include <unordered_map>

#include "backends/gpu/driver.h"
#include "backends/gpu/library/ways.h"

namespace impel::gpu {

/// A library call that has been planned. Of the library's algorithms it uses the fastest, which it
/// finds when it first runs and remembers on disk.
class Call {
 public:
  /// Timing could choose differently from run to run, so a deterministic call takes the first.
  Call(const Driver& driver, const CallStep& step, bool deterministic);

  /// Why the library cannot make it, or empty.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

  /// Whether its next run times the algorithms.
  [[nodiscard]] bool will_time() const { return !chosen_; }

  void run(std::span<const runtime::Address> operands, runtime::Address workspace);

 private:
  using Attempt = std::function<runtime::Problem(int algorithm)>;

  [[nodiscard]] int fastest(const Attempt& attempt) const;
  [[nodiscard]] double seconds_for(const Attempt& attempt, int algorithm, int calls) const;

  const Driver& driver_;
  void* plan_ = nullptr;
  int algorithms_ = 0;
  std::optional<int> chosen_;
  std::string key_;
  std::string refusal_;
};

/// Plans each distinct call once.
class Calls {
 public:
  explicit Calls(const Driver& driver) : driver_(driver) {}

  [[nodiscard]] Call& find(const CallStep& step, bool deterministic);

 private:
  const Driver& driver_;
  std::unordered_map<std::string, Call> calls_;
};

}  // namespace impel::gpu
