// The 16-bit float formats. Narrowing rounds to the nearest, and ties to even.
#pragma once
#include <bit>
#include <cstdint>

namespace impel {

inline float widen_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t narrow_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  // Rounding could carry a NaN's payload into infinity.
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : rounded >> 16;
}

inline float widen_f16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7fffU) << 13;
  // The product moves the exponent to f32's bias, and normalises subnormals on the way.
  const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(rest) * 0x1p112F);
  return std::bit_cast<float>(sign | (rest >= 0x0f800000 ? rest | 0x7f800000 : finite));
}

inline uint16_t narrow_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return 0x7e00;
  if (magnitude >= 0x47800000) return sign | 0x7c00;  // 2^16 and beyond.
  if (magnitude < 0x38800000) {
    // Below 2^-14 the spacing is 2^-24, as it is for f32 just above 0.5: let the sum round.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff);
  }
  return sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13);
}

}  // namespace impel
