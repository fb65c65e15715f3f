// Joining what the ranks have each found of their own samples.
#pragma once
#include "distributed/layout.h"

namespace impel {

/// The lists of all the rows, one after another. Those of a row's first rank stand for it, so every
/// rank gets the same bits. A rank alone gets its own back.
[[nodiscard]] Tensors pool(const Tensors& own, const distributed::Layout& layout);

}  // namespace impel
