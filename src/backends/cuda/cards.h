// Which cards there are, and why one cannot be used.
#pragma once
#include <string>

#include "runtime/module_table.h"

namespace impel::cuda {

/// At least one. Throws, with the cause and the cure, unless one of them can be used.
[[nodiscard]] int count_cards();

/// Throws unless the card can run our kernels in groups of `threads`. It makes no context.
[[nodiscard]] runtime::DeviceFacts facts_of_card(int index, int threads);

/// As bytes. Unlike the index, it is the same in every process.
[[nodiscard]] std::string uuid_of_card(int index);

}  // namespace impel::cuda
