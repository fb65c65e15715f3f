// Working under a value's views, on the memory that they show.
#pragma once
#include "ir/node.h"

namespace impel::compiler {

/// The node under all the views of `x`.
[[nodiscard]] const ir::Node* maker_of(const ir::Value& x);

/// What `x` reshapes, or else `x` itself.
[[nodiscard]] ir::Value past_reshape(const ir::Value& x);

/// The value under those views of `x` that show all of it: every kind but a slice.
[[nodiscard]] const ir::Value& shown_by(const ir::Value& x);

/// The views that lead from `old_base` up to `x`, made again on `new_base`.
[[nodiscard]] ir::Value with_base(const ir::Value& x, const ir::Value& old_base,
                                  ir::Value new_base);

}  // namespace impel::compiler
