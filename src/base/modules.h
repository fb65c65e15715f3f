#pragma once
#include <string_view>

namespace impel {

/// Loads `libimpel_<name>.so` for good, from the folder IMPEL_MODULE_PATH, from beside the program
/// or else from its run path, and returns the address of its `symbol`. Throws `Error` with
/// the system's reason and the `cure`.
[[nodiscard]] const void* load_module(std::string_view name, const char* symbol,
                                      std::string_view cure);

}  // namespace impel
