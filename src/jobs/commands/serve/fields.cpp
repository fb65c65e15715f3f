#include "jobs/commands/serve/fields.h"

#include <algorithm>
#include <random>

#include "base/fail.h"

namespace impel::serve {
namespace {

template <class T>
std::optional<T> typed_field(const Json& object, const char* name,
                             bool (Json::*is_right)() const noexcept, const char* kind) {
  const Json& value = field(object, name);
  if (value.is_null()) return std::nullopt;
  if (!(value.*is_right)()) fail("'{}' must be {}, not {}", name, kind, excerpt(value));
  return value.get<T>();
}

}  // namespace

const Json& field(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

std::optional<int64_t> whole_field(const Json& object, const char* name) {
  return typed_field<int64_t>(object, name, &Json::is_number_integer, "a whole number");
}

std::optional<double> real_field(const Json& object, const char* name) {
  return typed_field<double>(object, name, &Json::is_number, "a number");
}

std::optional<std::string> text_field(const Json& object, const char* name) {
  return typed_field<std::string>(object, name, &Json::is_string, "a string");
}

std::optional<bool> flag_field(const Json& object, const char* name) {
  return typed_field<bool>(object, name, &Json::is_boolean, "true or false");
}

std::vector<std::string> texts_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  if (value.is_null()) return {};
  if (value.is_string()) return {value.get<std::string>()};
  if (value.is_array() && std::ranges::all_of(value, &Json::is_string)) return value;
  fail("'{}' must be a string or a list of strings, not {}", name, excerpt(value));
}

GenerateOptions generate_options(const Json& object) {
  // Each is looked for after every token.
  constexpr size_t kMostStops = 16;
  constexpr size_t kLongestStop = 256;
  const auto newer_limit = whole_field(object, "max_completion_tokens");
  GenerateOptions options{
      .max_tokens = newer_limit ? newer_limit : whole_field(object, "max_tokens"),
      .temperature = real_field(object, "temperature"),
      .top_k = whole_field(object, "top_k"),
      .top_p = real_field(object, "top_p"),
      .repetition_penalty = real_field(object, "repetition_penalty"),
      .stop = texts_field(object, "stop"),
      .seed = static_cast<uint64_t>(whole_field(object, "seed").value_or(std::random_device()()))};
  if (options.stop.size() > kMostStops ||
      std::ranges::any_of(options.stop,
                          [](const std::string& stop) { return stop.size() > kLongestStop; })) {
    fail("'stop' may have {} strings of {} bytes", kMostStops, kLongestStop);
  }
  return options;
}

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace impel::serve
