// What the optimisers of Adam's family share.
#pragma once
#include <cmath>

#include "base/fail.h"
#include "impel/ops.h"

namespace impel::nn {

inline void check_beta(std::string_view owner, std::string_view name, double beta) {
  const bool sound = beta >= 0 && beta < 1;
  if (!sound) fail("{}: {} must be at least 0 and below 1, not {}.", owner, name, beta);
}

/// 1 - beta^count. Written so, f32 would lose half its digits when beta is 0.999.
[[nodiscard]] inline Tensor bias_correction(double beta, const Tensor& count) {
  if (beta == 0) return ones_like(count);
  const Tensor half = tanh(count * (-std::log(beta) / 2));
  return 2 * half / (1 + half);
}

/// Moves the running means of the gradient and of its square, which are the two `moments`.
inline void follow_gradient(Tensors& moments, const Tensor& grad, double beta1, double beta2) {
  moments[0] = beta1 * moments[0] + (1 - beta1) * grad;
  moments[1] = beta2 * moments[1] + (1 - beta2) * square(grad);
}

[[nodiscard]] inline Tensor element(const Tensor& list, int64_t index) {
  return reshape(slice(list, 0, index, index + 1), {});
}

}  // namespace impel::nn
