#pragma once
#include "impel/function.h"
#include "impel/variable.h"

namespace impel {

struct ValueAndGrad {
  Tensor value;
  Tensors grads;   ///< One for each argument or variable; zeros if `value` does not depend on it.
  Tensors extras;  ///< Whatever the function returned after its value.
};

/// A function that also gives its gradients. Call it as you would the function itself.
class GradientFunction {
 public:
  explicit GradientFunction(Function function) : function_(std::move(function)) {}
  GradientFunction(Function function, Variables variables)
      : function_(std::move(function)), variables_(std::move(variables)), of_arguments_(false) {}

  ValueAndGrad operator()(const Tensors& arguments) const;

  template <std::convertible_to<Tensor>... Args>
  ValueAndGrad operator()(const Args&... arguments) const {
    return (*this)(Tensors{arguments...});
  }

 private:
  Function function_;
  Variables variables_;
  bool of_arguments_ = true;
};

/// Differentiates `function` by each of its arguments. Its first result must be one float.
///
/// Gradients are ordinary lazy tensors, so they can be compiled and differentiated again.
template <class F>
[[nodiscard]] GradientFunction value_and_grad(F function) {
  return GradientFunction(detail::to_function(std::move(function)));
}

/// Differentiates `function` by `variables`, as they stand when it is called. That call throws
/// `Error` if `function` reads none of them, as when it only returns a loss that was made earlier.
template <class F>
[[nodiscard]] GradientFunction value_and_grad(F function, Variables variables) {
  return {detail::to_function(std::move(function)), std::move(variables)};
}

/// Gives a gradient for each input, or an undefined tensor for none.
using BackwardRule = std::function<Tensors(const Tensors& inputs, const Tensors& outputs,
                                           const Tensors& output_grads)>;

/// An op of your own: it computes `forward`, and its gradient is what `backward` says. Both are
/// written in other ops, so they fuse like the rest. Only the inputs get gradients through it.
[[nodiscard]] Function custom_op(std::string name, Function forward, BackwardRule backward);

/// Reads dense row-major inputs and writes every byte of the outputs. It must depend on nothing
/// else, since it is skipped if no one needs its results. What it throws reaches the caller.
using HostKernel = std::function<void(std::span<const std::span<const std::byte>> inputs,
                                      std::span<const std::span<std::byte>> outputs)>;

/// Runs your own C++ code on the CPU as part of a program. Wrap it in `custom_op` for a gradient.
[[nodiscard]] Tensors host_op(std::string name, const Tensors& inputs,
                              std::vector<TensorType> outputs, HostKernel kernel);

}  // namespace impel
