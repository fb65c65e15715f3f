// Random search with successive halving. Link `impel::commands`; docs/sweeps.md has the method.
#pragma once
#include "impel/commands/train.h"

namespace impel {

/// The values to try for one setting.
struct SweepAxis {
  std::string name;                  ///< Such as "lr".
  std::vector<std::string> choices;  ///< If there are none, it is a number from `low` to `high`.
  double low = 0;
  double high = 0;
  bool is_logarithmic = false;
  bool is_whole = false;
};

/// A value for each axis, by its name.
using TrialSettings = std::map<std::string, std::string>;

/// One setting's latest run.
struct SweepTrial {
  enum class State : uint8_t { Waiting, Scored, Diverged, Failed };

  int64_t number = 0;  ///< 0 is the job as it was given, which has no settings.
  TrialSettings settings;
  State state = State::Waiting;
  int64_t round = 0;  ///< From 1. Only the last round's runs are of full length.
  int64_t steps = 0;
  double seconds = 0;                    ///< Of all its runs.
  std::map<std::string, double> scores;  ///< The validation's "loss", and its metrics.
  std::string failure;
};

[[nodiscard]] std::string_view name_of(SweepTrial::State state);

struct SweepReport {
  bool is_finished = false;
  int64_t rounds = 0;
  std::string monitor;  ///< The score that ranks the trials.
  /// Those that got furthest come first, and among them the best. So the first is the winner.
  std::vector<SweepTrial> trials;
  std::filesystem::path best;  ///< The winner's folder.
};

struct SweepJob {
  /// The job with these settings. It is given its folder, and `cancelled`.
  std::function<TrainJob(const TrialSettings&)> job_for;
  /// By default "lr" and "batch-size", around the job's own, and "weight-decay".
  std::vector<SweepAxis> axes;
  int64_t trials = 27;
  uint64_t seed = 0;             ///< Of the draws.
  std::filesystem::path folder;  ///< By default a new one under "runs".
  bool resume = false;
  /// All else that a resumed sweep must agree on.
  std::vector<std::string> arguments;
  std::function<void(const std::filesystem::path& folder)> on_start;
  /// Called after each run.
  std::function<void(const SweepTrial&, int64_t rounds)> on_trial;
  std::function<bool()> cancelled;
};

/// Throws what the job as it was given throws, unless that only diverges. A trial's failure is
/// recorded instead. Throws `RunError` if no run of full length succeeds.
SweepReport run_sweep(const SweepJob& job);

}  // namespace impel
