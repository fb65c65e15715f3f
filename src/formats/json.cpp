#include "formats/json.h"

#include <cmath>
#include <set>
#include <vector>

#include "base/fail.h"

namespace impel {
namespace {

constexpr size_t kMaxBytes = 100'000'000;
constexpr size_t kMaxDepth = 64;
constexpr int64_t kMaxValues = 10'000'000;

// The library's wording, less its error code and its copy of the input, which may be any bytes.
std::string_view reason_of(const Json::exception& error) {
  std::string_view text = error.what();
  text.remove_prefix(text.find("] ") + 2);
  return text.substr(0, text.find("; last read")).substr(0, 200);
}

// JSON has one kind of number, and some tools write 10 as 10.0.
bool is_count(const Json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number >= 0 && number <= 0x1p62 && number == std::floor(number);
}

// A first pass that builds nothing, since the library neither limits depth nor reports repeats.
class Checker final : public Json::json_sax_t {
 public:
  explicit Checker(std::string_view source) : source_(source) {}

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(int64_t) override { return count(); }
  bool number_unsigned(uint64_t) override { return count(); }
  bool number_float(double, const std::string&) override { return count(); }
  bool string(std::string&) override { return count(); }
  bool binary(Json::binary_t&) override { return count(); }
  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) {
      fail("{}: the key {} appears twice", source_, excerpt(name));
    }
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    fail("{}: not valid JSON: {}", source_, reason_of(error));
  }

 private:
  bool count() {
    if (++values_ > kMaxValues) fail("{}: holds more than {} JSON values", source_, kMaxValues);
    return true;
  }

  bool open() {
    if (keys_.size() == kMaxDepth) fail("{}: is nested over {} levels deep", source_, kMaxDepth);
    keys_.emplace_back();
    return count();
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view source_;
  std::vector<std::set<std::string>> keys_;
  int64_t values_ = 0;
};

}  // namespace

Json parse_json_object(std::string_view text, std::string_view source) {
  if (text.empty()) fail("{}: is empty", source);
  if (text.size() > kMaxBytes) fail("{}: is over the limit of {} bytes", source, kMaxBytes);
  // The library would take a zero byte for the end of the text.
  if (const size_t at = text.find('\0'); at != std::string_view::npos) {
    fail("{}: not valid JSON: byte {} is zero, so it is damaged or not UTF-8", source, at);
  }
  Checker checker(source);
  Json::sax_parse(text, &checker);
  Json value = Json::parse(text);
  if (!value.is_object()) fail("{}: expected a JSON object, found {}", source, excerpt(value));
  return value;
}

std::string write_json(const Json& value, std::string_view source, int indent) {
  try {
    return value.dump(indent);
  } catch (const Json::exception& error) {
    fail("{}: cannot write a name or text: {}", source, reason_of(error));
  }
}

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 120;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

const Json& member(const Json& object, std::string_view key, Json::value_t type,
                   std::string_view source) {
  const auto found = object.find(key);
  if (found == object.end()) fail("{}: \"{}\" is missing", source, key);
  const bool whole = type == Json::value_t::number_unsigned;
  if (whole ? !is_count(*found) : found->type() != type) {
    fail("{}: \"{}\" is {}, but must be a JSON {}", source, key, excerpt(*found),
         whole ? "number, whole and not negative" : Json(type).type_name());
  }
  return *found;
}

int64_t to_count(const Json& value, std::string_view source) {
  if (!is_count(value)) {
    fail("{}: {} is not a whole number from 0 to 2^62", source, excerpt(value));
  }
  return value.get<int64_t>();
}

}  // namespace impel
