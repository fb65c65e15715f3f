#pragma once
#include <string_view>

namespace impel {

/// What to tell a user for whom a module does not load.
struct ModuleAdvice {
  std::string_view needs;       ///< The outside libraries that it links.
  std::string_view built_with;  ///< What a build must have to make it, if some builds do not.
};

/// Loads `libimpel_<name>.so` for good, from the folder IMPEL_MODULE_PATH, from beside the program
/// or else from its run path, and returns the address of its `symbol`. Throws `Error` with
/// the reason and the part of the `advice` that fits it.
[[nodiscard]] const void* load_module(std::string_view name, const char* symbol,
                                      const ModuleAdvice& advice);

}  // namespace impel
