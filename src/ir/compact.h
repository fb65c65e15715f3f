// Building products whose operands take fewer bits than f32.
#pragma once
#include "ir/node.h"

namespace impel::ir {

/// The f32 that some rows of weights stand for; see ir/coding.h. Bf16 has no `scales`.
[[nodiscard]] Value decode_weights(const Value& codes, const Value& scales);

/// `y` is a view of a convolution or of a matrix product, whose operands the caller knows to be
/// whole numbers within 255. Gives the same as an `IntegerConv`, where that can express it.
[[nodiscard]] Value as_integer_product(const Value& y);

}  // namespace impel::ir
