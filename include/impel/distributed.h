// Many processes working on one model. docs/distributed.md is the guide.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "impel/tensor.h"

namespace impel {

namespace detail {
struct GroupState;
}

inline constexpr double kDefaultTimeoutSeconds = 600;

/// A shared handle to the processes of one job, which are called ranks.
///
/// What involves the others must be called by every rank, in the same order. It throws `RunError`,
/// naming those that are missing, if they have not all come within the time-out.
class ProcessGroup {
 public:
  /// This process alone.
  ProcessGroup();

  /// All that mpirun or srun started with this one, or else this one alone. The first call joins
  /// them, and should come before any other use of Impel. Throws `Error` if a launcher started
  /// several and MPI cannot be used, since each would take itself for the only one.
  [[nodiscard]] static ProcessGroup world();
  /// How many processes a launcher says that it started, or 1. It joins nothing.
  [[nodiscard]] static int launched();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// Among the ranks on this machine.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] int local_size() const;
  /// This rank's share of the machine's.
  [[nodiscard]] int cores() const;

  /// How long this rank waits for the others, in seconds. At first `kDefaultTimeoutSeconds`.
  void set_timeout(double seconds) const;

  // Ops like any other: lazy, compiled with the rest, and differentiable. A rank's gradient is that
  // of the sum of all the ranks' objectives. Read their results in the same order on every rank.

  /// The sum of all the ranks' `x`.
  [[nodiscard]] Tensor all_reduce(const Tensor& x) const;
  /// This rank's part of that sum, along the first axis, which `size()` must divide.
  [[nodiscard]] Tensor reduce_scatter(const Tensor& x) const;
  /// All the ranks' `x`, joined along the first axis.
  [[nodiscard]] Tensor all_gather(const Tensor& x) const;
  /// Rank 0's `x`.
  [[nodiscard]] Tensor broadcast(const Tensor& x) const;

  // These act at once.

  /// Every rank's `text`, in their order.
  [[nodiscard]] std::vector<std::string> exchange(std::string_view text) const;
  /// Whether `flag` is true on any rank.
  [[nodiscard]] bool any(bool flag) const;
  void barrier() const;

  /// Ends every rank, with that exit status. It is what one rank should do with an error that the
  /// others cannot know of, or they wait for it until the time-out.
  [[noreturn]] void abort(int status) const;

 private:
  friend struct detail::GroupState;
  std::shared_ptr<detail::GroupState> state_;
};

/// What each rank holds only its share of. Each includes those before it.
enum class Sharding : uint8_t { None, Optimizer, Gradients, Weights };

/// In lower case, as the command line has them.
[[nodiscard]] std::string_view name_of(Sharding sharding);

/// How a job is spread over ranks. Apart from the last two, none of it changes the result.
struct Parallelism {
  ProcessGroup group;
  /// By default the least that fits in memory.
  std::optional<Sharding> sharding;
  /// How many neighbouring ranks divide each layer of a language model among them.
  int tensor_parallel = 1;
  /// Whether gradients are rounded to bf16 for sending, which halves the traffic.
  bool bf16_gradients = false;
  /// Whether batch norm sees the whole batch, or only each rank's share of it.
  bool sync_batch_norm = true;
};

}  // namespace impel
