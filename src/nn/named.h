#pragma once
#include "impel/nn/module.h"

namespace impel::nn {

/// Each variable once, by its first name.
[[nodiscard]] NamedVariables without_repeats(const NamedVariables& variables);

/// Those that are not frozen.
[[nodiscard]] Variables trainable_of(const NamedVariables& variables);

}  // namespace impel::nn
