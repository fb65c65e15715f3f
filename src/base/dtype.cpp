#include "impel/dtype.h"

#include <algorithm>
#include <array>

namespace impel {

std::string_view name_of(DType dtype) {
  constexpr std::array names{"bool", "u8", "i8", "i32", "i64", "f16", "bf16", "f32"};
  return names.at(static_cast<size_t>(dtype));
}

int64_t size_of(DType dtype) {
  static constexpr std::array sizes{1, 1, 1, 4, 8, 2, 2, 4};
  return sizes.at(static_cast<size_t>(dtype));
}

bool is_float(DType dtype) { return dtype >= DType::F16; }

bool is_integer(DType dtype) { return dtype != DType::Bool && !is_float(dtype); }

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  // In these two pairs neither type holds the other's values.
  if (low == DType::U8 && high == DType::I8) return DType::I32;
  if (low == DType::F16 && high == DType::BF16) return DType::F32;
  return high;
}

}  // namespace impel
