// The codecs behind `decode_image` and `save_png`. Each throws `Error`, beginning with `name`.
#pragma once
#include <array>
#include <span>
#include <string_view>

#include "data/image/picture.h"

namespace impel {

/// Unlike damage, this is no reason to pass a file over: it may well be whole.
class TooManyPixels : public Error {
 public:
  using Error::Error;
};

/// To be called before any pixels are allocated.
void check_pixel_limit(int64_t height, int64_t width, std::string_view name);

enum class ImageFormat : uint8_t { Png, Jpeg };

[[nodiscard]] ImageFormat format_of(std::span<const uint8_t> bytes, std::string_view name);

[[nodiscard]] inline std::span<const uint8_t> as_octets(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

/// Of either format. Damage beyond what is needed may go unnoticed.
[[nodiscard]] Piece decode_piece(std::span<const std::byte> bytes, std::string_view name,
                                 const Need& need = {});
[[nodiscard]] Piece decode_jpeg(std::span<const uint8_t> bytes, std::string_view name,
                                const Need& need);
/// Its size when upright, from the header alone.
[[nodiscard]] Extent measure_jpeg(std::span<const uint8_t> bytes, std::string_view name);

using Colour = std::array<uint8_t, 4>;  ///< RGBA.
inline constexpr int kPaletteSize = 256;

/// Upright, and otherwise as the file has it.
struct StoredPng {
  Image bytes;                  ///< Its channels are the bytes of a pixel.
  bool is_wide = false;         ///< Whether each value is two bytes, for `wide_value`.
  std::vector<Colour> palette;  ///< If it has any, the pixels are places in it.
};

[[nodiscard]] inline int wide_value(const uint8_t* bytes) { return bytes[0] << 8 | bytes[1]; }

enum class Palette : uint8_t { Expand, Keep };

[[nodiscard]] StoredPng decode_png(std::span<const uint8_t> bytes, std::string_view name,
                                   Palette palette);
/// Only grey may be wide.
[[nodiscard]] std::string encode_png(const StoredPng& stored);

/// What opens an EXIF block in a JPEG file. The block's TIFF structure follows.
inline constexpr std::string_view kExifMarker{"Exif\0\0", 6};

/// From 1 to 8, in a TIFF structure. It is 1, which is upright, if none is given.
[[nodiscard]] int orientation_in(std::span<const uint8_t> exif);
[[nodiscard]] inline bool is_sideways(int orientation) { return orientation >= 5; }
[[nodiscard]] Image turn_upright(Image image, int orientation);

}  // namespace impel
