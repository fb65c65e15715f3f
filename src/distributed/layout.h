// Where each rank stands in a job, and dividing a model accordingly.
#pragma once
#include "distributed/group_state.h"
#include "impel/nn/optimizers.h"

namespace impel::distributed {

/// A module whose layers can be divided among ranks that all see the same samples.
class Divisible {
 public:
  /// Throws `Error`, with nothing changed, if they do not divide by the number of `ranks`.
  virtual void divide(const runtime::TeamPtr& ranks) = 0;

 protected:
  ~Divisible() = default;
};

/// Ranks stand in rows of `tensor_parallel` neighbours. A row divides the layers and shares its
/// samples; a column shares its part of the layers and divides the samples.
struct Layout {
  /// Of a rank alone.
  Layout() : Layout(Parallelism{}) {}
  /// Every rank must call it. Throws `Error` if the rows do not come out even.
  explicit Layout(const Parallelism& parallelism);

  [[nodiscard]] runtime::Team& world() const { return detail::team_of(group); }
  /// Whether gradients go through collectives. A rank alone that is told to shard does use them,
  /// which is how a machine with one GPU tries that path.
  [[nodiscard]] bool exchanges_gradients() const {
    return column->size > 1 || sharding != Sharding::None;
  }

  ProcessGroup group;
  runtime::TeamPtr row;
  runtime::TeamPtr column;
  Sharding sharding;
  bool bf16_gradients;
  bool sync_batch_norm;
};

/// Cuts `model`'s layers among the ranks of `row`, unless that has been done.
void divide_layers(nn::Module& model, const runtime::TeamPtr& row);

/// Divides the variables as `layout` says, whichever way they were. It takes no memory.
void distribute(nn::Module& model, const nn::Optimizer& optimizer, const Layout& layout);

/// False for a variable so small that every rank keeps it whatever the sharding.
[[nodiscard]] bool is_worth_sharding(const Variable& variable);

/// Gives every rank the values of the first in its column, where they differ and are not sharded.
void synchronize(const nn::NamedVariables& variables, const Layout& layout);

/// The same names, for what this rank stores of each.
[[nodiscard]] nn::NamedVariables held(nn::NamedVariables variables);

}  // namespace impel::distributed
