#pragma once
#include "impel/nn/optimizers.h"

namespace impel::nn {

/// How an optimiser reaches the elements that this rank updates. As it stands, that is all of them.
class Holding {
 public:
  virtual ~Holding() = default;

  /// As `Optimizer::update`, with each gradient in the shape that `read` gives.
  void update(Optimizer& optimizer, const Tensors& grads, const Tensor& when) {
    optimizer.update(grads, when, *this);
  }
  /// For each of the optimiser's parameters.
  [[nodiscard]] static const std::vector<Variables>& moments_of(const Optimizer& optimizer) {
    return optimizer.moments_;
  }

  [[nodiscard]] virtual Tensor read(const Variable& weight) const { return weight; }
  virtual void write(Variable weight, const Tensor& value) { weight.assign(value); }

  /// From sums over this rank's elements of each of `weights` to sums over all of their elements.
  [[nodiscard]] virtual Tensors totals(const Variables& /*weights*/, const Tensors& sums) const {
    return sums;
  }
};

}  // namespace impel::nn
