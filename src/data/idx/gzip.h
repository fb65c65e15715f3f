#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct z_stream_s;  // NOLINT(readability-identifier-naming): the name is zlib's.

namespace impel {

[[nodiscard]] bool is_gzip(std::span<const std::byte> bytes);

/// Unpacks gzip data in pieces, so that a header can be checked before its body is allocated.
class GzipReader {
 public:
  GzipReader(std::span<const std::byte> packed, std::string source);
  ~GzipReader();
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;

  /// Fills `out`, or less of it if the data ends and its checksums hold. Returns the count.
  /// Throws `Error`, beginning with `source`, if the data is damaged or truncated.
  [[nodiscard]] size_t read(std::span<std::byte> out);

 private:
  void end_member();

  std::span<const std::byte> packed_;
  std::string source_;
  std::unique_ptr<z_stream_s> stream_;
  size_t position_ = 0;
  bool ended_ = false;
};

}  // namespace impel
