#include <array>

#include "base/fail.h"
#include "base/files.h"
#include "data/image/decoders.h"

namespace impel {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view format;
};

// Such files are often named .png or .jpg all the same.
constexpr auto kOtherFormats = std::to_array<Signature>({
    {0, "GIF8", "GIF"},
    {0, "BM", "BMP"},
    {0, "II*", "TIFF"},
    {0, {"MM\0*", 4}, "TIFF"},
    {8, "WEBP", "WebP"},
    {4, "ftyp", "HEIC or AVIF"},
});

}  // namespace

void check_pixel_limit(int64_t height, int64_t width, std::string_view name) {
  if (height > kMaxPixels / width) {
    fail("{}: {} x {} pixels are over the limit of {}", name, width, height, kMaxPixels);
  }
}

Image decode_image(std::span<const std::byte> bytes, std::string_view name) {
  if (bytes.empty()) fail("{}: is empty", name);
  const std::span data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.starts_with("\x89PNG")) return decode_png(data, name);
  if (text.starts_with("\xff\xd8")) return decode_jpeg(data, name);
  for (const auto& [offset, signature, format] : kOtherFormats) {
    if (text.size() > offset && text.substr(offset).starts_with(signature)) {
      fail("{}: is a {} image; convert it to PNG or JPEG", name, format);
    }
  }
  fail("{}: is not a PNG or JPEG image", name);
}

Image load_image(const Path& path) { return decode_image(MappedFile(path).bytes(), path.string()); }

}  // namespace impel
