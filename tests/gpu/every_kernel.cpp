#include "gpu/every_kernel.h"

#include "impel/functional.h"
#include "impel/gradient.h"
#include "support/inputs.h"

namespace impel::test {

Tensors every_kernel_inputs() {
  return make_all(
      {real({2, 2, 6, 7}), real({4, 1, 3, 2}), real({5, 4}), indices({2}, 0, 5), real({700, 17})});
}

Tensors every_kernel(const Tensors& inputs) {
  const Tensor& labels = inputs[3];
  const auto loss = [&](const Tensor& images, const Tensor& kernel, const Tensor& table) {
    Tensor x = gelu(conv(images, kernel, {}, {.stride = {1, 2}, .padding = 1, .groups = 2}));
    x = resize(max_pool(batch_norm(x, {}, {}, {}, {}, {.training = true}), 2), {2, 3});
    x = pad(concatenate({x, cumsum(x, 3)}, 2), {0, 0, 0, 1}, {0, 0, 0, 0});
    x = top_k(layer_norm(flatten(x, 1)), 4).values + take(table, labels);
    return cross_entropy(linear(x, table), labels);
  };
  const ValueAndGrad result = value_and_grad(loss)(inputs[0], inputs[1], inputs[2]);
  Tensors outputs = result.grads;
  const Tensor whole = cast(inputs[2] * 50, DType::I32);
  // The first sum is long enough to be cut into parts.
  outputs.insert(outputs.end(),
                 {result.value, sum(inputs[4], 0), cast(inputs[2], DType::F16) * 3,
                  cast(inputs[2], DType::BF16) * 3, floor_divide(whole, 7) + max(whole, 0)});
  return outputs;
}

}  // namespace impel::test
