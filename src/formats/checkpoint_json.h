// The small JSON files of a checkpoint, which carry its format's version.
#pragma once
#include "base/fail.h"
#include "base/files.h"
#include "formats/json.h"

namespace impel {

inline constexpr int kFormatVersion = 1;

[[nodiscard]] inline Json read_json(const Path& path) {
  return parse_json_object(MappedFile(path).text(), path.string());
}

[[nodiscard]] inline std::string to_text(const Json& json, const Path& path) {
  return write_json(json, path.string(), 2) + "\n";
}

[[nodiscard]] inline int64_t count_in(const Json& json, std::string_view key, const Path& path) {
  return to_count(member(json, key, Json::value_t::number_unsigned, path.string()), path.string());
}

[[nodiscard]] inline Json read_versioned_json(const Path& path) {
  Json json = read_json(path);
  const int64_t version = count_in(json, "format_version", path);
  if (version > kFormatVersion) {
    fail("{}: has format version {}, but this Impel reads up to {}. Use a newer Impel.",
         path.string(), version, kFormatVersion);
  }
  if (version == 0) fail("{}: is damaged: there is no format version 0", path.string());
  return json;
}

}  // namespace impel
