// Initial weights, drawn as in `torch.nn.init`. Each is a lazy f32 tensor, so a variable made from
// it takes no memory yet: `layer.weight = Variable(init::xavier_uniform(layer.weight.shape()))`.
#pragma once
#include <numbers>

#include "impel/random.h"

namespace impel::nn::init {

using impel::normal;
using impel::uniform;

[[nodiscard]] Tensor constant(const Shape& shape, double value);

/// A normal distribution cut to [low, high]. The bounds are values, not counts of deviations.
[[nodiscard]] Tensor truncated_normal(const Shape& shape, double mean = 0, double deviation = 1,
                                      double low = -2, double high = 2);

// The rest take a weight [out, in, kernel...], whose fans are `in` and `out` times the kernel.

/// The deviation is gain * sqrt(2 / (fan in + fan out)).
[[nodiscard]] Tensor xavier_uniform(const Shape& shape, double gain = 1);
[[nodiscard]] Tensor xavier_normal(const Shape& shape, double gain = 1);

enum class Fan : uint8_t { In, Out };

/// The deviation is gain / sqrt(fan). The default gain is ReLU's.
[[nodiscard]] Tensor kaiming_uniform(const Shape& shape, Fan fan = Fan::In,
                                     double gain = std::numbers::sqrt2);
[[nodiscard]] Tensor kaiming_normal(const Shape& shape, Fan fan = Fan::In,
                                    double gain = std::numbers::sqrt2);

}  // namespace impel::nn::init
