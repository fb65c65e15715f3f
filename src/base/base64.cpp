#include "base/base64.h"

#include <cstdint>

#include "base/fail.h"

namespace impel {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i)
      bits |= static_cast<uint8_t>(group[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) {
      text += i <= group.size() ? kBase64Digits[bits >> (18 - 6 * i) & 63] : '=';
    }
  }
  return text;
}

std::string from_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('=') + 1);
  std::string bytes;
  uint32_t bits = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t digit = kBase64Digits.find(text[at]);
    if (digit == std::string_view::npos) fail("is not base64 at character {}", at + 1);
    bits = bits << 6 | digit;
    if (at % 4 != 0) bytes += static_cast<char>(bits >> (6 - at % 4 * 2));
  }
  return bytes;
}

}  // namespace impel
