// What a sweep has done, as it is kept in sweep.json and shown in trials.csv.
#pragma once
#include "base/files.h"
#include "impel/commands/sweep.h"

namespace impel::sweep {

inline constexpr const char* kStateName = "sweep.json";

struct State {
  std::string definition;  ///< Of the job, as JSON.
  std::string monitor;
  bool higher_is_better = false;
  std::vector<SweepTrial> trials;  ///< By number.

  /// Those that got furthest first, and among them the best.
  [[nodiscard]] std::vector<SweepTrial> ranking() const;
};

[[nodiscard]] std::string definition_of(const SweepJob& job);

void save_state(const State& state, const Path& folder);
[[nodiscard]] State load_state(const Path& folder);

}  // namespace impel::sweep
