#include <png.h>

#include "base/fail.h"
#include "base/files.h"
#include "data/image/decoders.h"

namespace impel {

std::string encode_png(const StoredPng& stored) {
  const Image& image = stored.bytes;
  constexpr std::array<png_uint_32, 4> kFormats{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                                PNG_FORMAT_RGBA};
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width),
                   .height = static_cast<png_uint_32>(image.height),
                   .format = kFormats.at(image.channels - 1),
                   .colormap_entries = static_cast<png_uint_32>(stored.palette.size())};
  const void* pixels = image.pixels.data();
  std::vector<uint16_t> wide;  // libpng takes these in the machine's own order.
  if (stored.is_wide) {
    for (size_t i = 0; i < image.pixels.size(); i += 2)
      wide.push_back(wide_value(&image.pixels[i]));
    pixels = wide.data();
    header.format = PNG_FORMAT_LINEAR_Y;
  } else if (!stored.palette.empty()) {
    header.format = PNG_FORMAT_RGBA_COLORMAP;
  }

  std::string file(PNG_IMAGE_PNG_SIZE_MAX(header), '\0');
  size_t size = file.size();
  if (png_image_write_to_memory(&header, file.data(), &size, 0, pixels, 0, stored.palette.data()) ==
      0) {
    fail("the picture cannot be written as a PNG: {}", header.message);
  }
  file.resize(size);
  return file;
}

void save_png(const Image& image, const Path& path) {
  check_image(image, "save_png");
  write_file(path, encode_png({image}));
}

}  // namespace impel
