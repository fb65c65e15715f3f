// Seeded inputs, made on the host so that they owe nothing to the code under test.
// golden/recording.py computes the same numbers.
#pragma once
#include <array>
#include <limits>
#include <optional>

#include "impel/tensor.h"

namespace impel::test {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline constexpr std::array kSpecialFloats = {
    kNan, kInf,  -kInf,  0.0F,  -0.0F,   1.0F,   -1.0F,  0.5F,   -0.5F, 1.5F,       2.5F,  -3.0F,
    2.0F, 20.0F, -20.0F, 88.5F, -100.0F, 1e-40F, 1e-30F, -1e-7F, 1e10F, 8388609.0F, 3e38F, -3e38F};

/// Narrower types take the low bits, which gives each its own extremes.
inline constexpr std::array<int64_t, 16> kSpecialIntegers = {0,
                                                             1,
                                                             -1,
                                                             2,
                                                             -2,
                                                             3,
                                                             -7,
                                                             63,
                                                             127,
                                                             -128,
                                                             INT32_MAX,
                                                             INT32_MIN,
                                                             (int64_t{1} << 53) + 1,
                                                             int64_t{1} << 53,
                                                             INT64_MAX,
                                                             INT64_MIN};

/// A description of a tensor's contents.
struct Input {
  enum class Fill : uint8_t { Real, Whole, Special };

  Shape shape;
  Fill fill = Fill::Real;
  double low = 0;
  double high = 0;
  std::optional<DType> dtype;  ///< By default, the type under test.
  double rare = 0;             ///< What replaces one float in `rarity`.
  uint64_t rarity = 0;

  [[nodiscard]] Input as(DType fixed) const {
    Input copy = *this;
    copy.dtype = fixed;
    return copy;
  }

  [[nodiscard]] Input sprinkled(double value, uint64_t one_in) const {
    Input copy = *this;
    copy.rare = value;
    copy.rarity = one_in;
    return copy;
  }
};

/// Floats from [low, high). As integers, anything that the type can hold.
Input real(const Shape& shape, double low = -2, double high = 2);

Input positive(const Shape& shape);

/// Whole numbers from [low, high), so that there are ties and zeros.
Input whole(const Shape& shape, double low = -2, double high = 3);

Input indices(const Shape& shape, double low, double high);

Input mask(const Shape& shape);

/// The special values in turn, over and over.
Input special(const Shape& shape);

Tensor make(const Input& input, uint64_t seed = 0, DType under_test = DType::F32);

/// Each input's seed is its position.
Tensors make_all(const std::vector<Input>& inputs, DType under_test = DType::F32);

}  // namespace impel::test
