#pragma once
#include "jobs/run_state.h"

namespace impel {

/// A run's hold on its checkpoint folder. It writes nothing there until `save_state`.
class RunFolder {
 public:
  /// Throws `Error` if another run has the folder, or if it holds what `options` do not allow to be
  /// replaced.
  RunFolder(const CheckpointOptions& options, const ProcessGroup& group);

  /// The state to resume from, if that was asked for and there is one. It is given only once.
  [[nodiscard]] std::optional<RunState> take_saved() { return std::exchange(saved_, std::nullopt); }

  /// Save the state first. A model with no state beside it is then never a killed run's, so
  /// resuming knows to leave it alone.
  void save_state(const TensorFile& state) { writer_.save_state(state); }
  void save_model(nn::NamedTensors weights);

 private:
  SavedModel description_;
  CheckpointWriter writer_;
  std::optional<RunState> saved_;
};

}  // namespace impel
