#pragma once
#include "conformance/table.h"
#include "support/compare.h"

namespace impel::test {

/// The tolerance for a result of type `dtype`, in a row whose coarsest float input is `coarsest`.
inline Tolerance tolerance_of(const Case& row, DType dtype, DType coarsest) {
  Tolerance tolerance = summed(dtype == DType::F32 ? coarsest : dtype);
  if (row.has(kPointwise)) tolerance = pointwise(dtype);
  if (row.has(kLastPlaces)) tolerance = last_places(dtype);
  if (row.has(kExact)) tolerance = kExactly;
  tolerance.signed_zeros = row.has(kSignedZeros);
  return tolerance;
}

/// Holds `got` to `want`, which starts with the row's `results` and may go on with gradients.
inline testing::AssertionResult agree(const Case& row, DType under_test, Args got, Args want,
                                      size_t results) {
  const DType coarsest = is_float(under_test) ? under_test : DType::F32;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool gradient = i >= results;
    const DType dtype = want.at(i).dtype();
    const Tolerance tolerance = gradient ? summed(dtype == DType::F32 ? coarsest : dtype)
                                         : tolerance_of(row, dtype, coarsest);
    if (auto result = all_close(got[i], want[i], tolerance); !result) {
      return result << (gradient ? " in gradient " : " in result ") << (gradient ? i - results : i);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace impel::test
