#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"

namespace impel::text {
namespace {

// Of size 0 if `bytes` does not start with a character.
Char first_char(std::string_view bytes) {
  int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
  return size < 0 ? Char{} : Char{static_cast<char32_t>(code), static_cast<size_t>(size)};
}

// Every lead byte takes either the lowest or the highest continuation bytes.
bool could_start_char(std::string_view bytes) {
  return first_char(std::string(bytes) + "\x80\x80\x80").size > bytes.size() ||
         first_char(std::string(bytes) + "\xBF\xBF\xBF").size > bytes.size();
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

}  // namespace

size_t skip_ascii(std::string_view text, size_t at) {
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (at < text.size() && is_ascii(text[at])) ++at;
  return at;
}

size_t valid_length(std::string_view bytes) {
  size_t at = skip_ascii(bytes, 0);
  while (at < bytes.size()) {
    const size_t size = first_char(bytes.substr(at)).size;
    if (size == 0) break;
    at = skip_ascii(bytes, at + size);
  }
  return at;
}

void check_utf8(std::string_view text) {
  const size_t at = valid_length(text);
  if (at == text.size()) return;
  fail("the text is not UTF-8 at byte {}, which is 0x{:02X}; convert it to UTF-8", at + 1,
       static_cast<unsigned char>(text[at]));
}

void drain_utf8(std::string& bytes, std::string& out, bool more) {
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = valid_length(rest);
    out += rest.substr(0, valid);
    rest.remove_prefix(valid);
    if (rest.empty()) break;
    size_t started = 0;
    while (started < rest.size() && could_start_char(rest.substr(0, started + 1))) ++started;
    if (more && started == rest.size()) break;
    out += kReplacementChar;
    rest.remove_prefix(std::max<size_t>(started, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
}

Char wide_char_at(std::string_view text, size_t at) { return first_char(text.substr(at)); }

Char char_before(std::string_view text, size_t at) {
  --at;
  while (at > 0 && is_continuation(text[at])) --at;
  return char_at(text, at);
}

size_t count_chars(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

std::string to_utf8(char32_t code) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes)};
}

bool is_in(std::span<const CharRange> ranges, char32_t code) {
  const auto found = std::ranges::lower_bound(ranges, code, {}, &CharRange::last);
  return found != ranges.end() && found->first <= code;
}

bool is_wide_space(char32_t code) {
  return code == 0x85 || has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_number(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) || is_in(kNewDigits, code);
}

bool is_word_char(char32_t code) {
  // The joiners, and letters in circles and squares.
  constexpr CharRange kOthers[] = {{0x200C, 0x200D},
                                   {0x24B6, 0x24E9},
                                   {0x1F130, 0x1F149},
                                   {0x1F150, 0x1F169},
                                   {0x1F170, 0x1F189}};
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) || is_in(kOthers, code) ||
         is_in(kNewLetters, code);
}

size_t skip_spaces(std::string_view text, size_t at) {
  while (at < text.size() && is_space(char_at(text, at).code)) at += char_at(text, at).size;
  return at;
}

size_t skip_spaces_back(std::string_view text, size_t at, size_t floor) {
  while (at > floor && is_space(char_before(text, at).code)) at -= char_before(text, at).size;
  return at;
}

void append_bytes_of(std::string_view token, std::string& out) {
  static constexpr auto kBytes = [] {
    std::array<int16_t, stand_in_for(0xAD) + 1> bytes{};
    bytes.fill(-1);
    for (int16_t byte = 0; byte < 256; ++byte) bytes[stand_in_for(byte)] = byte;
    return bytes;
  }();
  const size_t start = out.size();
  for (size_t at = 0; at < token.size();) {
    const auto [code, size] = char_at(token, at);
    if (code >= kBytes.size() || kBytes[code] < 0) {
      out.replace(start, std::string::npos, token);
      return;
    }
    out += static_cast<char>(kBytes[code]);
    at += size;
  }
}

}  // namespace impel::text
