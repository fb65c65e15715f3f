#pragma once
#include <string>
#include <string_view>

namespace impel {

[[nodiscard]] std::string to_base64(std::string_view bytes);
/// Padding is optional. Throws `Error`, as "is not base64 at character 7".
[[nodiscard]] std::string from_base64(std::string_view text);

}  // namespace impel
