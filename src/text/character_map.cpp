// SentencePiece's "precompiled" normaliser: the size of a trie, the trie as a double array of
// 32-bit units, and the replacements that its leaves point to, each ended by a zero.
#include <utf8proc.h>

#include <array>
#include <cstring>
#include <optional>

#include "base/base64.h"
#include "text/normalizer.h"
#include "text/unicode.h"

namespace impel::text {
namespace {

std::string bytes_of_map(const Field& field) {
  const std::string_view text = field.text();
  try {
    return from_base64(text);
  } catch (const Error& error) {
    field.refuse("{}", error.what());
  }
}

size_t end_of_grapheme(std::string_view text, size_t at) {
  int32_t state = 0;
  Char last = char_at(text, at);
  while ((at += last.size) < text.size()) {
    const Char next = char_at(text, at);
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    last = next;
  }
  return at;
}

// Assigns origins as the tokenizers library does: what is deleted is charged to the character
// before it, and so to none at the very start.
class Output {
 public:
  Output(const Piece& piece, Buffer& buffer) : out_(piece, buffer) {}

  void keep(std::string_view text) {
    out_.replace(text);
    last_was_extra_ = last_was_extra_ && text.empty();
  }

  void change(std::string_view from, std::string_view to) {
    size_t unmatched = count_chars(from);
    size_t matched = 0;
    for (; unmatched > 0 && matched < to.size(); --unmatched) matched += char_at(to, matched).size;
    keep(to.substr(0, matched));
    if (matched < to.size()) {
      out_.insert(to.substr(matched));
      last_was_extra_ = true;
    } else if (unmatched > 0 && !piece().text.empty()) {
      last_was_extra_ ? out_.reassign_last() : out_.drop(1);
      out_.drop(unmatched - 1);
      last_was_extra_ = false;
    }
  }

  [[nodiscard]] Piece piece() const { return out_.piece(); }

 private:
  Rewriter out_;
  bool last_was_extra_ = false;
};

class CharacterMap final : public Step {
 public:
  explicit CharacterMap(const Field& field) : place_(field.place()) {
    const std::string bytes = bytes_of_map(field);
    uint32_t size = 0;
    if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
    if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size) {
      field.refuse("is damaged: it has {} bytes, and claims a trie of {}", bytes.size(), size);
    }
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), bytes.data() + sizeof size, size);
    replacements_ = bytes.substr(sizeof size + size);
    if (valid_length(replacements_) != replacements_.size()) {
      field.refuse("is damaged: its replacements are not UTF-8");
    }
    for (int code = ' '; code < 0x7F; ++code) plain_[code] = !find(to_utf8(code));
  }

  void run(const Piece& piece, Buffer& buffer, Emit emit) const override {
    const std::string_view text = piece.text;
    Output out(piece, buffer);
    size_t kept = 0;
    const auto change = [&](size_t begin, size_t end) {
      const std::string_view from = text.substr(begin, end - begin);
      const std::optional<std::string_view> to = find(from);
      if (!to) return false;
      out.keep(text.substr(kept, begin - kept));
      out.change(from, *to);
      kept = end;
      return true;
    };
    for (size_t at = 0; at < text.size();) {
      const bool stands_alone = at + 1 == text.size() || is_ascii(text[at + 1]);
      if (stands_alone && plain_[static_cast<unsigned char>(text[at])]) {
        ++at;
        continue;
      }
      const size_t end = end_of_grapheme(text, at);
      if (end - at < 6 && change(at, end)) at = end;
      for (size_t next = at; at < end; at = next) change(at, next += char_at(text, at).size);
    }
    if (kept == 0) return emit(piece);
    out.keep(text.substr(kept));
    emit(out.piece());
  }

 private:
  static uint32_t offset_of(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }

  [[noreturn]] void damaged() const { fail("{}: is damaged: its trie points nowhere", place_); }

  [[nodiscard]] uint32_t unit_at(uint32_t index) const {
    if (index >= units_.size()) damaged();
    return units_[index];
  }

  // The replacement for the shortest start of `text` that has one.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text) const {
    uint32_t node = offset_of(units_[0]);
    for (const unsigned char byte : text) {
      const uint32_t unit = unit_at(node ^= byte);
      if (byte == 0 || (unit & 0x800000FF) != byte) break;
      node ^= offset_of(unit);
      if ((unit & 0x100) == 0) continue;
      const uint32_t start = unit_at(node) & 0x7FFFFFFF;
      if (start >= replacements_.size() || is_continuation(replacements_[start])) damaged();
      return replacements_.c_str() + start;
    }
    return std::nullopt;
  }

  std::string place_;
  std::vector<uint32_t> units_;
  std::string replacements_;
  std::array<bool, 256> plain_ = {};  // Printable ASCII that stays as it is.
};

}  // namespace

std::unique_ptr<Step> read_character_map(const Field& field) {
  return std::make_unique<CharacterMap>(field);
}

}  // namespace impel::text
