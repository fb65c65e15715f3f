// Reading the members of a request's JSON. One that is null counts as absent, and one of another
// type throws `Error`.
#pragma once
#include <optional>

#include "formats/json.h"
#include "impel/generate.h"

namespace impel::serve {

/// Null if it is absent.
[[nodiscard]] const Json& field(const Json& object, const char* name);

[[nodiscard]] std::optional<int64_t> whole_field(const Json& object, const char* name);
[[nodiscard]] std::optional<double> real_field(const Json& object, const char* name);
[[nodiscard]] std::optional<std::string> text_field(const Json& object, const char* name);
[[nodiscard]] std::optional<bool> flag_field(const Json& object, const char* name);
/// A string, or a list of them.
[[nodiscard]] std::vector<std::string> texts_field(const Json& object, const char* name);

/// By OpenAI's names, with `top_k` and `repetition_penalty` besides. With no seed, it is random.
[[nodiscard]] GenerateOptions generate_options(const Json& object);

/// Bytes that are not UTF-8 are replaced.
[[nodiscard]] std::string dumped(const Json& json);

}  // namespace impel::serve
