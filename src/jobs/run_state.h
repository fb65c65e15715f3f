// What a run saves in order to resume, and its form in a safetensors file.
#pragma once
#include "distributed/layout.h"
#include "impel/trainer.h"
#include "jobs/running.h"

namespace impel {

/// All that a resumed run must share with the one it continues, as text by name.
struct Settings {
  std::map<std::string, std::string> chosen;
  /// These mostly follow from the others, so a difference is reported only if none of those has
  /// one.
  std::map<std::string, std::string> derived;
};

/// "the seed was 0 and is now 1", for each difference. Empty if there is none.
[[nodiscard]] std::string describe_changes(const Settings& before, const Settings& now);

/// How far a run has come. The loader's position and the random numbers follow from `step`.
struct Position {
  int64_t step = 0;
  Tally loss;  ///< Over the steps of the epoch that is not yet in `history`.
  std::vector<Epoch> history;
  int64_t best_epoch = 0;
};

struct RunState {
  Settings settings;
  SavedPlacement placement;
  Position position;
  std::vector<std::string> frozen;  ///< The parameters that were frozen at the time.
  nn::NamedTensors model;
  nn::NamedTensors optimizer;
  nn::NamedTensors scaler;
  nn::NamedTensors best;  ///< The model at `best_epoch`, if that is kept.
};

/// Whose values a `RunState` has.
struct RunVariables {
  nn::NamedVariables model;
  nn::NamedVariables optimizer;
  nn::NamedVariables scaler;
};

/// This rank's part of the file, from a `state` with the values that it holds of `variables`.
[[nodiscard]] TensorFile encode(const RunState& state, const RunVariables& variables,
                                const distributed::Layout& layout);

/// Throws `Error`, beginning with `source`, if `file` is not what `encode` gives, joined
/// over the ranks. Its values are whole.
[[nodiscard]] RunState decode_run_state(const TensorFile& file, std::string_view source);

}  // namespace impel
