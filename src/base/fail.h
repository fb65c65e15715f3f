#pragma once
#include <fmt/core.h>

#include "impel/error.h"

namespace impel {

/// Throws `E` with a formatted message: by default, a mistake of the caller's.
template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace impel
