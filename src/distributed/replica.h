#pragma once
#include "distributed/layout.h"
#include "nn/holding.h"

namespace impel::distributed {

/// One rank's part in updating a model that has been distributed. For a rank alone it adds nothing.
/// Lists of gradients have one for each of the optimiser's parameters that is not frozen.
class Replica final : private nn::Holding {
 public:
  Replica(nn::Optimizer& optimizer, Layout layout);

  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The optimiser's parameters as this rank computes with them, and so differentiates by.
  [[nodiscard]] const nn::NamedVariables& parameters() const { return parameters_; }
  /// Stand-ins for them, in the shapes of the elements that this rank updates.
  [[nodiscard]] const nn::NamedVariables& shares() const { return shares_; }

  /// Over the ranks that have other samples.
  [[nodiscard]] Tensor sum(const Tensor& x) const;

  /// From this rank's gradients of `parameters()` to all ranks' of `shares()`. `read` has the
  /// variables in the order that the forward pass used them, or nothing if there is no backward
  /// pass to overlap.
  [[nodiscard]] Tensors reduce(Tensors grads, const Variables& read = {}) const;

  // These take what `reduce` gives.
  [[nodiscard]] Tensor global_norm(const Tensors& grads) const;
  void update(const Tensors& grads, const Tensor& when);

 private:
  [[nodiscard]] Tensor read(const Variable& weight) const override;
  void write(Variable weight, const Tensor& value) override;
  [[nodiscard]] Tensors totals(const Variables& weights, const Tensors& sums) const override;

  [[nodiscard]] bool updates_a_shard(const Variable& weight) const;
  [[nodiscard]] bool is_divided() const;
  [[nodiscard]] Tensor counted_once(const Variable& weight, const Tensor& sum) const;
  [[nodiscard]] Tensor over_world(const Tensor& x) const;
  [[nodiscard]] Tensors send(ir::Exchange exchange, ir::Timing timing, Tensors grads) const;
  void gather_written();

  nn::Optimizer& optimizer_;
  Layout layout_;
  nn::NamedVariables parameters_;
  nn::NamedVariables shares_;
  // The new shards of weights that every rank keeps whole.
  Variables written_;
  Tensors written_values_;
};

}  // namespace impel::distributed
