#pragma once
#include <string_view>

#include "impel/gradient.h"
#include "impel/nn/module.h"

namespace impel::nn {

/// Throws `Error` unless `grads` has one tensor of the right shape for each unfrozen parameter.
void check_gradients(std::string_view owner, const NamedVariables& parameters,
                     const Tensors& grads);

/// Outside `compile` each assignment is a program of its own. Computing the gradients first, with
/// whatever else the backward pass gives, keeps each of those programs from repeating that pass.
void eval_together(Tensors grads, const Tensors& others);

/// `clip_by_global_norm`, for gradients whose global norm is `norm`.
[[nodiscard]] Tensors clip(const Tensors& grads, const Tensor& norm, double limit);

/// `value_and_grad` by those of `parameters` that are not frozen. Throws `Error` if `loss` reads
/// none of them, as when it was worked out beforehand.
[[nodiscard]] ValueAndGrad differentiate(const NamedVariables& parameters,
                                         const std::function<Tensors()>& loss);

}  // namespace impel::nn
