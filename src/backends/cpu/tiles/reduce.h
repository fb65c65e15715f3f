#pragma once
#include "backends/cpu/kernel.h"

namespace impel::cpu {

/// For a fused launch whose region is of kind `Reduce`.
Prepare prepare_reduce;

}  // namespace impel::cpu
