#pragma once
#include <functional>
#include <string_view>

namespace impel {

/// Impel never prints. What a user should hear of, such as a new head, a column that was dropped or
/// texts that were truncated, is told to one of these in a line.
using Notify = std::function<void(std::string_view)>;

}  // namespace impel
