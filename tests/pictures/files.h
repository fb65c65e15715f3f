// Pictures and masks, made for the purpose.
#pragma once
#include "base/random_bits.h"
#include "data/image/decoders.h"
#include "formats/scratch.h"

namespace impel::test {

/// `value_at` is given a row, a column and a channel.
inline Image painted(int64_t height, int64_t width, int64_t channels, const auto& value_at) {
  Image image{height, width, channels};
  for (int64_t i = 0; i < height * width * channels; ++i) {
    image.pixels.push_back(value_at(i / channels / width, i / channels % width, i % channels));
  }
  return image;
}

inline Image plain(int64_t height, int64_t width, int level) {
  return painted(height, width, 1, [&](auto...) { return level; });
}

/// 0 or 1, in blocks of 5 x 7 at random.
inline Image blocks(int64_t height, int64_t width, uint64_t seed) {
  return painted(height, width, 1, [&](int64_t y, int64_t x, int64_t) {
    return random_bits(seed, y / 5 * 1000 + x / 7) % 2;
  });
}

/// Each level of `places` becomes that one of `pixels`.
inline Image recoloured(const Image& places, const std::vector<std::vector<int>>& pixels) {
  return painted(places.height, places.width, std::ssize(pixels[0]),
                 [&](int64_t y, int64_t x, int64_t c) {
                   return pixels[places.pixels[y * places.width + x]][c];
                 });
}

inline void put_png(const Path& path, const StoredPng& stored) {
  std::filesystem::create_directories(path.parent_path());
  write_file(path, encode_png(stored));
}

}  // namespace impel::test
