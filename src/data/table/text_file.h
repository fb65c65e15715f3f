#pragma once
#include <optional>

#include "base/files.h"
#include "text/unicode.h"

namespace impel::data {

/// A file of UTF-8, mapped or received. Throws `Error`, naming the line, if it is anything else.
class TextFile {
 public:
  explicit TextFile(const Path& path);
  /// The `contents` are borrowed.
  TextFile(std::string name, std::string_view contents);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Without a byte-order mark.
  [[nodiscard]] std::string_view text() const { return text_; }
  /// Without their endings.
  [[nodiscard]] std::vector<std::string_view> lines() const;
  /// What ends its lines: a line feed, or in a file that has none, a carriage return.
  [[nodiscard]] char line_end() const { return line_end_; }

 private:
  void check();

  std::optional<MappedFile> file_;
  std::string name_;
  std::string_view text_;
  char line_end_ = '\n';
};

using text::trimmed;

/// Trimmed, and with ASCII letters in lower case.
[[nodiscard]] std::string folded(std::string_view text);

/// Folded, and without the dot.
[[nodiscard]] std::string extension_of(const Path& path);

/// Nothing unless all of `text` is a finite number. Its decimal mark may be a comma.
[[nodiscard]] std::optional<double> to_number(std::string_view text);

}  // namespace impel::data
