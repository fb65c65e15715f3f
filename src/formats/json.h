// JSON from untrusted files. This header is slow to compile, so include it in few .cpp files.
#pragma once
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace impel {

using Json = nlohmann::json;

/// Throws `Error`, beginning with `source`, unless `text` is one JSON object with no key repeated
/// within an object, and within the limits of size and nesting.
[[nodiscard]] Json parse_json_object(std::string_view text, std::string_view source);

/// Compact, or indented for people. Throws `Error` if a string is not UTF-8.
[[nodiscard]] std::string write_json(const Json& value, std::string_view source, int indent = -1);

/// `value` as it may stand in a message: on one line, and cut short.
[[nodiscard]] std::string excerpt(const Json& value);

/// `object[key]`. Throws `Error`, beginning with `source`, if it is absent or of another `type`.
/// `number_unsigned` stands for all that `to_count` takes.
[[nodiscard]] const Json& member(const Json& object, std::string_view key, Json::value_t type,
                                 std::string_view source);

/// Throws `Error`, beginning with `source`, unless `value` is a whole number from 0 to 2^62.
[[nodiscard]] int64_t to_count(const Json& value, std::string_view source);

}  // namespace impel
