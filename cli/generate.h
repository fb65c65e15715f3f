// What Python shares of `impel generate`.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

/// How tokens are chosen, and when to stop.
void add_generating_options(Arguments& arguments, GenerateOptions& options);

/// Its text, its tokens and what stopped it.
[[nodiscard]] nlohmann::ordered_json json_of(const Generation& result);

}  // namespace impel::cli
