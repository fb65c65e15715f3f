// The decoders behind `decode_image`. Each throws `Error`, beginning with `name`.
#pragma once
#include <span>
#include <string_view>

#include "impel/image.h"

namespace impel {

[[nodiscard]] Image decode_png(std::span<const uint8_t> bytes, std::string_view name);
[[nodiscard]] Image decode_jpeg(std::span<const uint8_t> bytes, std::string_view name);

/// To be called before any pixels are allocated.
void check_pixel_limit(int64_t height, int64_t width, std::string_view name);

/// What opens an EXIF block in a JPEG file. The block's TIFF structure follows.
inline constexpr std::string_view kExifMarker{"Exif\0\0", 6};

/// Applies the orientation in `exif`, a TIFF structure. If it has none, `image` is as it was.
[[nodiscard]] Image turn_upright(Image image, std::span<const uint8_t> exif);

}  // namespace impel
