// What happens to gradients before an optimiser takes them: checking, clipping and accumulating.
#include "nn/gradients.h"

#include "base/fail.h"
#include "base/format.h"
#include "impel/nn/optimizers.h"
#include "impel/ops.h"
#include "nn/named.h"

namespace impel::nn {

void check_gradients(std::string_view owner, const NamedVariables& parameters,
                     const Tensors& grads) {
  const size_t needed = trainable_of(parameters).size();
  if (needed == 0) fail("{}: there is nothing to train, since every parameter is frozen.", owner);
  if (grads.size() != needed) {
    fail("{}: got {} gradients for {} parameters that are not frozen.", owner, grads.size(),
         needed);
  }
  auto grad = grads.begin();
  for (const auto& [name, variable] : parameters) {
    if (!variable.trainable()) continue;
    if (grad->shape() != variable.shape()) {
      fail("{}: '{}' is {}, but its gradient is {}.", owner, name, variable.shape(), grad->shape());
    }
    ++grad;
  }
}

ValueAndGrad differentiate(const NamedVariables& parameters, const std::function<Tensors()>& loss) {
  ValueAndGrad result = value_and_grad(loss, trainable_of(parameters))();
  Tensors others = result.extras;
  others.push_back(result.value);
  eval_together(result.grads, others);
  return result;
}

Tensor global_norm(const Tensors& grads) {
  Tensor total = zeros({});
  for (const Tensor& grad : grads) total = total + sum(square(cast(grad, DType::F32)));
  return sqrt(total);
}

Tensors clip_by_global_norm(const Tensors& grads, double limit) {
  const bool sound = limit > 0;
  if (!sound) fail("clip_by_global_norm: the limit must be above 0, not {}.", limit);
  return clip(grads, global_norm(grads), limit);
}

Tensors clip(const Tensors& grads, const Tensor& norm, double limit) {
  const Tensor scale = minimum(limit / (norm + 1e-6), 1);
  Tensors clipped;
  for (const Tensor& grad : grads) clipped.push_back(cast(grad * scale, grad.dtype()));
  return clipped;
}

GradientAccumulator::GradientAccumulator(const NamedVariables& parameters)
    : parameters_(without_repeats(parameters)), count_(zeros({}, DType::I64)) {
  for (const auto& [name, variable] : parameters_) sums_.emplace_back(zeros(variable.shape()));
}

Loss GradientAccumulator::add(const std::function<Loss()>& loss) {
  const auto sum_and_count = [&] {
    const Loss result = loss();
    return Tensors{result.sum, result.count};
  };
  const auto [sum, grads, extras] = differentiate(parameters_, sum_and_count);
  const Tensor& count = extras.front();
  add(grads, count);
  return {sum, count};
}

void GradientAccumulator::add(const Tensors& grads, const Tensor& count) {
  check_gradients("GradientAccumulator", parameters_, grads);
  if (count.rank() != 0 || !is_integer(count.dtype())) {
    fail("GradientAccumulator: the count must be an integer scalar, not {}.", count.type());
  }
  eval_together(grads, {count});
  auto grad = grads.begin();
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (parameters_[i].variable.trainable()) sums_[i].assign(sums_[i] + *grad++);
  }
  count_.assign(count_ + count);
}

Tensors GradientAccumulator::take() {
  const Tensor count = cast(maximum(count_, 1), DType::F32);
  Tensors grads;
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (!parameters_[i].variable.trainable()) continue;
    grads.push_back(sums_[i] / count);
    sums_[i].assign(zeros(sums_[i].shape()));
  }
  count_.assign(zeros({}, DType::I64));
  return grads;
}

void eval_together(Tensors grads, const Tensors& others) {
  grads.insert(grads.end(), others.begin(), others.end());
  eval(grads);
}

}  // namespace impel::nn
