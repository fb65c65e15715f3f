// A training step written by hand, with no module, optimiser or trainer: least squares by gradient
// descent. The loss, its gradients and the update are compiled into one program.
#include <impel/impel.h>

#include <cstdio>

using namespace impel;

int main() {
  const Tensor truth({2.0F, -3.0F, 0.5F}, {3});
  const Tensor inputs = normal({256, 3});
  const Tensor targets = matmul(inputs, truth) + 1;

  Variable weight(zeros({3}));
  Variable bias(zeros({}));
  const auto loss = [&](const Tensor& x, const Tensor& y) {
    return mean(square(matmul(x, weight) + bias - y));
  };
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    const ValueAndGrad result = value_and_grad(loss, {weight, bias})(x, y);
    weight.assign(weight - 0.1 * result.grads[0]);
    bias.assign(bias - 0.1 * result.grads[1]);
    return result.value;
  });

  float last = 0;
  for (int i = 0; i < 100; ++i) last = step(inputs, targets).item();
  std::printf("loss %.2g with weights %s\n", last, to_string(weight.value()).c_str());
  return max(abs(weight - truth)).item() < 1e-3 ? 0 : 1;
}
