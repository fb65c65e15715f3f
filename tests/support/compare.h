// Compares tensors on the host, from their bytes.
#pragma once
#include <gtest/gtest.h>

#include "impel/tensor.h"

namespace impel::test {

/// An element may be off by `relative` * |wanted| + `of_typical` * (the root mean square of the
/// wanted tensor's finite elements) + `absolute`. Integers, NaN and infinities must be exact.
struct Tolerance {
  double relative = 0;
  double of_typical = 0;
  double absolute = 0;
  bool signed_zeros = false;  ///< Whether 0 and -0 differ.
};

/// For results that are selected, moved or correctly rounded.
inline constexpr Tolerance kExactly{};

/// For a function that is good to a few units in the last place everywhere. In f32 that is 8 units
/// of 2^-23. A half type is worked in f32, so it can only land on the neighbouring value: one unit
/// of 2^-7 or 2^-10. Below the least normal number, units no longer shrink.
Tolerance last_places(DType dtype);

/// For a formula whose terms, of about 1, may cancel, as 1 + erf(x) does: its error is absolute.
Tolerance pointwise(DType dtype);

/// For sums, whose error follows the size of their terms and not of the result. Adding n terms in
/// f32 leaves about sqrt(n) / 2 units of 2^-24, so 1e-5 holds the worst of many sums of a few
/// thousand terms. A half type may have been rounded at two or three steps on the way.
Tolerance summed(DType dtype);

std::vector<double> values_of(const Tensor& x);

/// The root mean square of the finite elements.
double typical_size(const Tensor& x);

bool same_bits(const Tensor& a, const Tensor& b);

/// On failure, says how many elements are off and which is worst.
testing::AssertionResult all_close(const Tensor& got, const Tensor& want,
                                   const Tolerance& tolerance = kExactly);

testing::AssertionResult all_close(const Tensors& got, const Tensors& want,
                                   const Tolerance& tolerance = kExactly);

}  // namespace impel::test
