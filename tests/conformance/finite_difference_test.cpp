// The reference's gradients, and theirs in turn, agree with central differences.
//
// Within one program the reference keeps f32 values in f64. A step of 2^-20 then leaves about
// 1e-12 of truncation and 1e-10 of rounding, so what remains is f32's rounding of constants.
#include "conformance/check.h"
#include "impel/gradient.h"
#include "support/devices.h"

namespace impel::test {
namespace {

constexpr double kStep = 0x1p-20;
/// More elements would take long, and some would come within a step of a kink.
constexpr int64_t kMostElements = 1200;

using Objective = std::function<Tensor(Args)>;

bool is_small_and_smooth(const Case& row) {
  int64_t elements = 0;
  bool has_floats = false;
  for (const Input& input : row.inputs) {
    elements += input.shape.elements();
    has_floats |= !input.dtype;
    if (input.dtype && is_float(*input.dtype)) return false;
  }
  return has_floats && elements <= kMostElements && !row.has(kNotSmooth) && !row.has(kNoGradient);
}

Tensors directions_for(Args point, uint64_t seed) {
  Tensors directions;
  for (const Tensor& x : point) directions.push_back(make(real(x.shape(), -1, 1), seed++));
  return directions;
}

/// For each argument: the slope along its direction by differences, the same by the gradient, and
/// the size of the terms in the latter.
Tensors slopes(const Objective& objective, Args point, Args directions) {
  const Tensors gradients = value_and_grad(objective)(point).grads;
  Tensors found;
  for (size_t i = 0; i < point.size(); ++i) {
    const auto at = [&](double step) {
      return objective(replace(point, {i}, {point[i] + step * directions[i]}));
    };
    const Tensor terms = gradients[i] * directions[i];
    found.push_back(stack({(at(kStep) - at(-kStep)) / (2 * kStep), sum(terms), sum(abs(terms))}));
  }
  return found;
}

void expect_slopes_agree(const Objective& objective, Args point) {
  const Tensors directions = directions_for(point, 200);
  const Tensors found =
      run_on(reference_device(), [&](Args x) { return slopes(objective, x, directions); }, point);
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<double> slope = values_of(found[i]);
    EXPECT_NEAR(slope[0], slope[1], 1e-6 * slope[2] + 1e-7) << "by float input " << i;
  }
}

class FiniteDifferences : public testing::TestWithParam<Case> {
 protected:
  [[nodiscard]] Tensors results_at(Args point) const {
    return GetParam().function(replace(inputs, floats, point));
  }

  Tensors inputs = make_all(GetParam().inputs);
  std::vector<size_t> floats = float_positions(inputs);
  Tensors start = pick(inputs, floats);
  Tensors weights = weights_for(results_at(start));
};

TEST_P(FiniteDifferences, MatchGradients) {
  expect_slopes_agree([&](Args x) { return weighted_sum(results_at(x), weights); }, start);
}

TEST_P(FiniteDifferences, MatchGradientsOfGradients) {
  // Curved, so that even a linear op's gradient depends on the point.
  const auto curved = [&](Args x) {
    Tensors results = results_at(x);
    for (const size_t i : float_positions(results)) results[i] = sqrt(square(results[i]) + 1);
    return weighted_sum(results, weights);
  };
  const Tensors mixture = directions_for(start, 300);
  expect_slopes_agree(
      [&](Args x) { return weighted_sum(value_and_grad(curved)(x).grads, mixture); }, start);
}

INSTANTIATE_TEST_SUITE_P(Table, FiniteDifferences, testing::ValuesIn(cases(is_small_and_smooth)),
                         [](const auto& test) { return test_name(test.param); });

}  // namespace
}  // namespace impel::test
