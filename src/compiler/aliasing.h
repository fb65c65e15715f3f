#pragma once
#include "ir/node.h"

namespace impel::compiler {

/// Whether the launch that makes `output` may write it over `stored`, a value that is not a view.
/// It may if it does not read `stored`, or reads each element only to write that same element.
[[nodiscard]] bool may_overwrite(const ir::Value& output, const ir::Value& stored);

}  // namespace impel::compiler
