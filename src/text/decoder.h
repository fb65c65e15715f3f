#pragma once
#include <string>
#include <vector>

#include "text/field.h"
#include "text/pattern.h"

namespace impel::text {

/// Turns tokens back into text, one at a time. It has state, so each stream takes a copy.
class Decoder {
 public:
  /// From the "decoder" of a tokenizer.json.
  explicit Decoder(const Field& field);

  /// Appends to `out` the whole characters that `token` completes.
  void push(std::string_view token, std::string& out);
  /// Appends what is held back.
  void flush(std::string& out);

 private:
  enum class Kind { Spaces, WordPiece, Metaspace, Replace, Strip, ByteFallback, ByteLevel };

  struct Stage {
    Kind kind = Kind::Spaces;
    std::string text;   // The prefix, the replacement or the character to strip.
    Pattern pattern;    // What to replace.
    bool flag = false;  // Whether to clean up, to drop the first markers, or to strip just once.
    int32_t count = 0;  // How many to strip.

    bool started = false;
    std::string held;  // Bytes that may yet be part of a character.
  };

  static Stage read_stage(std::string_view type, const Field& field, bool fused);
  void feed(size_t index, std::string token, std::string& out);
  void release(size_t index, std::string& out);
  void replace(const Pattern& pattern, std::string_view with, std::string& token) const;

  std::string source_;
  std::vector<Stage> stages_;
  size_t limit_ = 0;  // On the token that is passing through.
};

}  // namespace impel::text
