#include "data/table/text_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/fail.h"

namespace impel::data {

TextFile::TextFile(const Path& path) : name_(path.string()), text_(file_.emplace(path).text()) {
  check();
}

TextFile::TextFile(std::string name, std::string_view contents)
    : name_(std::move(name)), text_(contents) {
  check();
}

void TextFile::check() {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  line_end_ = text_.find('\n') == std::string_view::npos ? '\r' : '\n';
  const size_t valid = text::valid_length(text_.substr(0, text_.find('\0')));
  if (valid == text_.size()) return;
  constexpr std::array kPacked{"gz", "zip", "xz", "bz2", "zst", "xlsx", "xls", "ods", "parquet"};
  if (std::ranges::count(kPacked, extension_of(name_)) > 0) {
    fail("{}: is not a text file. Unpack it, or export it as CSV.", name());
  }
  fail("{}, line {}: is not UTF-8 text{}. Save the file as UTF-8.", name(),
       1 + std::ranges::count(text_.substr(0, valid), line_end_),
       text_[valid] == '\0' ? ", as it has a NUL byte" : "");
}

std::vector<std::string_view> TextFile::lines() const {
  std::vector<std::string_view> all;
  for (size_t at = 0; at < text_.size();) {
    const size_t end = std::min(text_.find(line_end_, at), text_.size());
    all.push_back(text_.substr(at, end - at));
    if (all.back().ends_with('\r')) all.back().remove_suffix(1);
    at = end + 1;
  }
  return all;
}

std::string folded(std::string_view text) {
  const bool is_utf8 = text::valid_length(text) == text.size();
  return lower_case(is_utf8 ? trimmed(text) : text);
}

std::string extension_of(const Path& path) { return folded(path.extension().string()).erase(0, 1); }

std::optional<double> to_number(std::string_view text) {
  constexpr size_t kLongest = 64;
  if (text.size() > kLongest) return std::nullopt;
  std::string digits(trimmed(text));
  std::ranges::replace(digits, ',', '.');
  const char* first = digits.data() + (digits.starts_with('+') ? 1 : 0);
  const char* last = digits.data() + digits.size();
  double value = 0;
  const auto [end, error] = std::from_chars(first, last, value);
  if (error != std::errc() || end != last || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace impel::data
