// Running as one of several ranks, and starting them.
#pragma once
#include <optional>

#include "arguments.h"
#include "impel/distributed.h"
#include "impel/task.h"

namespace impel::cli {

/// Declares --shard, and the others that say how ranks train together.
void add_gradient_options(Arguments& arguments, Parallelism& parallel);
/// What --gpus means for the device.
void choose_gpus(Execution& execution);

/// The options that spread a command over ranks.
class Ranks {
 public:
  /// Declares them. Only training has those about gradients.
  Ranks(Arguments& arguments, Parallelism& parallel, bool trains);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  /// Call it after parsing. If ranks are to be started, it runs this command in each, and gives
  /// their exit status. Otherwise this process is to do the work, as one of its group.
  [[nodiscard]] std::optional<int> launch(Execution& execution);

  /// Rank 0's `text`, however long it takes over it.
  [[nodiscard]] std::string from_first(std::string_view text) const;

 private:
  Arguments& arguments_;
  Parallelism& parallel_;
  std::optional<int> gpus_;
  std::optional<int> ranks_;
  double timeout_ = kDefaultTimeoutSeconds;
};

/// "4 ranks, sharded weights", or empty for one that is whole.
[[nodiscard]] std::string describe_ranks(int ranks, int tensor_parallel, Sharding sharding);

/// Says what went wrong, once however many ranks it went wrong on, and ends them all.
[[noreturn]] void fail_together(const ProcessGroup& group, std::string_view message, int status);

}  // namespace impel::cli
