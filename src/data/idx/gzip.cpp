#include "data/idx/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/fail.h"

namespace impel {
namespace {

constexpr int kGzipWindowBits = 16 + MAX_WBITS;
constexpr size_t kMaxPiece = 1 << 30;  // zlib counts in 32 bits.

}  // namespace

bool is_gzip(std::span<const std::byte> bytes) {
  return bytes.size() >= 2 && bytes[0] == std::byte{0x1f} && bytes[1] == std::byte{0x8b};
}

GzipReader::GzipReader(std::span<const std::byte> packed, std::string source)
    : packed_(packed), source_(std::move(source)), stream_(std::make_unique<z_stream>()) {
  if (inflateInit2(stream_.get(), kGzipWindowBits) != Z_OK) {
    fail<RunError>("{}: there is no memory to unpack it", source_);
  }
}

GzipReader::~GzipReader() { inflateEnd(stream_.get()); }

size_t GzipReader::read(std::span<std::byte> out) {
  size_t filled = 0;
  while (filled < out.size() && !ended_) {
    const size_t offered = std::min(packed_.size() - position_, kMaxPiece);
    const size_t room = std::min(out.size() - filled, kMaxPiece);
    stream_->next_in = reinterpret_cast<const Bytef*>(packed_.data() + position_);
    stream_->avail_in = offered;
    stream_->next_out = reinterpret_cast<Bytef*>(out.data() + filled);
    stream_->avail_out = room;
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    position_ += offered - stream_->avail_in;
    filled += room - stream_->avail_out;

    if (status == Z_STREAM_END) {
      end_member();
    } else if (status == Z_BUF_ERROR) {
      fail("{}: is truncated: the gzip data breaks off at byte {}", source_, position_);
    } else if (status != Z_OK) {
      fail("{}: the gzip data is damaged before byte {}: {}", source_, position_,
           stream_->msg != nullptr ? stream_->msg : zError(status));
    }
  }
  return filled;
}

// As for gunzip, more members may follow, or padding with zeros.
void GzipReader::end_member() {
  const std::span<const std::byte> rest = packed_.subspan(position_);
  if (is_gzip(rest)) {
    inflateReset(stream_.get());
    return;
  }
  if (std::ranges::any_of(rest, [](std::byte byte) { return byte != std::byte{0}; })) {
    fail("{}: has {} stray bytes after the gzip data, from byte {}", source_, rest.size(),
         position_);
  }
  ended_ = true;
}

}  // namespace impel
