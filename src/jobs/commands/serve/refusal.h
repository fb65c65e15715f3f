#pragma once
#include <string>

#include "base/fail.h"

namespace impel::serve {

/// An error with a status of its own. Any other `Error` is 400, and a `RunError` 500.
class Refusal : public Error {
 public:
  Refusal(int http_status, const std::string& message) : Error(message), status(http_status) {}

  int status;
};

/// nginx's status for a client that left. It is only counted, since nobody is there to read it.
inline constexpr int kClientLeft = 499;

template <class... Args>
[[noreturn]] void refuse(int status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace impel::serve
