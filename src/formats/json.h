// JSON from untrusted files. This header is slow to compile, so include it in few .cpp files.
#pragma once
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace impel {

using Json = nlohmann::json;

/// Throws `Error`, beginning with `source`, unless `text` is one JSON object with no key repeated
/// within an object and at most 64 levels of nesting.
[[nodiscard]] Json parse_json_object(std::string_view text, std::string_view source);

/// Compact, or indented for people. Throws `Error` if a string is not UTF-8.
[[nodiscard]] std::string write_json(const Json& value, std::string_view source, int indent = -1);

}  // namespace impel
