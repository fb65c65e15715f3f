#pragma once
#include <cstdint>

namespace impel::cpu {

/// What each four bytes of a product's operands hold. All that only moves operands takes those for
/// a float. Narrow numbers that share them are neighbours along the summed axis.
enum class Elements : uint8_t {
  Floats,
  Shorts,  ///< Two i16. Sums are exact if they fit an i32, and then become floats.
  Bytes,   ///< Likewise four u8 in the first operand, and four i8 in the second.
  Halves,  ///< Two bf16. Subnormal numbers count as zero.
};

/// Whether the SIMD target in use has tiles for them. All have the first two.
[[nodiscard]] bool can_multiply(Elements elements);

}  // namespace impel::cpu
