// Scalar functions as kernel text. Operands must be plain names, since they may be repeated.
#pragma once
#include <span>
#include <string>

#include "ir/scalar_function.h"

namespace impel::gpu {

/// For operands of type `from`, rounded or wrapped to `to`.
[[nodiscard]] std::string apply(ir::Fn fn, std::span<const std::string> operands, DType from,
                                DType to);

/// Between an element in memory and its value.
[[nodiscard]] std::string widened(std::string_view element, DType dtype);
[[nodiscard]] std::string narrowed(std::string_view value, DType dtype);

}  // namespace impel::gpu
