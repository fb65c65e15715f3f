// The forms in which a matrix of weights [rows, depth] may be held, besides f32.
#pragma once
#include "impel/dtype.h"

namespace impel::ir {

/// So many neighbours in a row share a scale. The depth is a multiple of it.
inline constexpr int kCodingGroup = 32;

/// Scales are bf16 [rows, depth / `kCodingGroup`].
enum class Coding : uint8_t {
  Bf16,  ///< bf16 [rows, depth], with no scales.
  Int8,  ///< i8 [rows, depth]. A weight is its code times its scale.
  /// u8 [rows, depth / 2]. A group's bytes have its first half in their low four bits, and its
  /// second in their high. A weight is its code less 8, times its scale.
  Int4,
};

[[nodiscard]] constexpr Coding coding_of(DType codes) {
  return codes == DType::I8 ? Coding::Int8 : codes == DType::U8 ? Coding::Int4 : Coding::Bf16;
}

[[nodiscard]] constexpr int64_t group_bytes(Coding coding) {
  return coding == Coding::Bf16 ? 2 * kCodingGroup
                                : kCodingGroup / (coding == Coding::Int4 ? 2 : 1);
}

}  // namespace impel::ir
