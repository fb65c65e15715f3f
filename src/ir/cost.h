#pragma once
#include "ir/node.h"

namespace impel::ir {

struct Cost {
  int64_t flops = 0;
  int64_t bytes = 0;  ///< Read and written, counting what is broadcast once.
};

/// Of one launch, in a graph whose layouts are settled.
[[nodiscard]] Cost cost_of(const Node& node);

}  // namespace impel::ir
