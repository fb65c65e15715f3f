// An op with a gradient of its own. Rounding has a gradient of zero, so nothing could learn through
// it; passing the gradient straight through lets weights learn the whole numbers they round to.
#include <impel/impel.h>

#include <cstdio>

using namespace impel;

int main() {
  const Function round_through = custom_op(
      "round_through", [](const Tensors& inputs) { return Tensors{round(inputs[0])}; },
      [](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& output_grads) {
        return output_grads;
      });

  const Tensor truth({3.0F, -2.0F, 0.0F, 5.0F}, {4});
  const Variable weight(zeros({4}));
  nn::SGD optimizer({{"weight", weight}}, {.learning_rate = 0.1});
  const auto step = compile([&] {
    const Tensor x = normal({64, 4});  // Drawn afresh on each run.
    const auto output = [&] { return matmul(x, round_through({weight})[0]); };
    return optimizer.minimize([&] { return nn::mse_loss(output(), matmul(x, truth)).mean(); });
  });

  for (int i = 0; i < 100; ++i) step();
  const Tensor learnt = round(weight);
  std::printf("weights %s\n", to_string(learnt).c_str());
  return all(learnt == truth).item<bool>() ? 0 : 1;
}
