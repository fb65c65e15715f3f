#include "impel/gradient.h"

#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "ir/build.h"
#include "ir/differentiate.h"
#include "tensor/trace.h"
#include "tensor/watch.h"

namespace impel {

using detail::value_of;
using detail::values_of;
using detail::wrap;

namespace {

void check_any_read(const Variables& variables, const Variables& read) {
  const auto was_read = [&](const Variable& variable) {
    return std::ranges::count(read, variable.id(), &Variable::id) > 0;
  };
  if (variables.empty() || std::ranges::any_of(variables, was_read)) return;
  fail(
      "the function to differentiate reads none of the parameters, so nothing would be learnt. "
      "Call the model inside it, not beforehand.");
}

}  // namespace

void detail::check_arity(size_t expected, size_t given) {
  if (expected != given) fail("the function takes {} tensors, but was given {}", expected, given);
}

ValueAndGrad GradientFunction::operator()(const Tensors& arguments) const {
  ValueAndGrad result;
  {
    const ir::PhaseScope forward(detail::GradientScope::active() ? ir::current_phase()
                                                                 : ir::Phase::Forward);
    detail::GradientScope scope;
    ir::Values marks;
    for (const Variable& variable : variables_) marks.push_back(scope.mark(variable));
    for (size_t i = 0; of_arguments_ && i < arguments.size(); ++i) {
      marks.push_back(ir::mark(value_of(arguments[i])));
    }
    const WatchVariables watch;
    const Tensors outputs = function_(of_arguments_ ? wrap(marks) : arguments);
    if (outputs.empty()) fail("value_and_grad: the function returned nothing");
    result.value = outputs[0];
    result.extras.assign(outputs.begin() + 1, outputs.end());
    if (result.value.elements() != 1 || !is_float(result.value.dtype())) {
      fail("value_and_grad: the function must return one float, not {}; take a sum or a mean",
           result.value.type());
    }

    check_any_read(variables_, watch.read());

    const ir::PhaseScope backward(ir::Phase::Backward);
    const ir::Value value = value_of(result.value);
    const ir::Values grads = ir::differentiate({value}, {ir::filled_like(value, 1)}, marks);
    result.grads = wrap(ir::or_zeros(grads, marks));
  }
  // In a compiled step, what follows the gradients is their use.
  if (detail::Trace::active() != nullptr && !detail::GradientScope::active()) {
    ir::PhaseScope::advance(ir::Phase::Update);
  }
  return result;
}

Function custom_op(std::string name, Function forward, BackwardRule backward) {
  const auto rule = [backward = std::move(backward)](const ir::Values& inputs,
                                                     const ir::Values& outputs,
                                                     const ir::Values& output_grads) {
    ir::Values grads;
    for (const Tensor& grad : backward(wrap(inputs), wrap(outputs), wrap(output_grads))) {
      grads.push_back(grad.defined() ? value_of(grad) : ir::Value{});
    }
    return grads;
  };
  return [name = std::move(name), forward = std::move(forward), rule](const Tensors& arguments) {
    ir::Values inputs = values_of(arguments);
    const ir::Values outputs = values_of(forward(arguments));
    if (outputs.empty()) fail("{}: its forward function returned nothing", name);
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    const auto attrs =
        std::make_shared<const ir::CustomRule>(ir::CustomRule{name, arguments.size(), rule});
    return wrap(outputs_of(ir::make(ir::Op::Custom, std::move(inputs), attrs).node));
  };
}

Tensors host_op(std::string name, const Tensors& inputs, std::vector<TensorType> outputs,
                HostKernel kernel) {
  if (outputs.empty()) fail("{}: a host op needs at least one output", name);
  const auto call = std::make_shared<const ir::HostCall>(
      ir::HostCall{std::move(name), std::move(outputs), std::move(kernel)});
  return wrap(outputs_of(ir::make(ir::Op::Host, values_of(inputs), call).node));
}

}  // namespace impel
