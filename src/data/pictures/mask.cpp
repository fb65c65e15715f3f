#include "data/pictures/mask.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/fail.h"
#include "data/image/decoders.h"

namespace impel::pictures {
namespace {

constexpr size_t kMostValues = 1 << 12;
constexpr int64_t kWidestLevel = 0xffff;

MaskValue colour_value(const Colour& colour) {
  const MaskValue grey = grey_value(colour[0]);
  return grey.colour == colour ? grey : MaskValue{.colour = colour};
}

// `key_at` tells the pixels apart, and `value_of` says what a key stands for.
Mask index_pixels(const Extent& extent, std::string_view name, const auto& key_at,
                  const auto& value_of) {
  Mask mask{extent, {}, std::vector<uint16_t>(extent.height * extent.width)};
  std::unordered_map<int64_t, uint16_t> places;
  auto last = places.end();
  for (size_t i = 0; i < mask.pixels.size(); ++i) {
    const int64_t key = key_at(i);
    if (last == places.end() || last->first != key) {
      last = places.try_emplace(key, places.size()).first;
      if (places.size() > mask.values.size()) mask.values.push_back(value_of(key));
      if (places.size() > kMostValues) {
        fail("{}: has over {} different values, so it is a picture rather than a mask", name,
             kMostValues);
      }
    }
    mask.pixels[i] = last->second;
  }
  return mask;
}

Mask from_png(const StoredPng& stored, std::string_view name) {
  const Image& image = stored.bytes;
  const Extent extent{image.height, image.width};
  const auto pixel = [&](size_t i) { return &image.pixels[i * image.channels]; };
  if (stored.is_wide) {
    if (image.channels > 2) fail("{}: a mask of 16 bits must be grey, with no alpha", name);
    return index_pixels(
        extent, name, [&](size_t i) { return wide_value(pixel(i)); },
        [](int64_t level) { return MaskValue{level}; });
  }
  if (image.channels > 1) {
    // What is wholly transparent is one class, whatever colour it hides.
    const Image rgba = convert_channels(image, 4);
    const auto* colours = reinterpret_cast<const Colour*>(rgba.pixels.data());
    return index_pixels(
        extent, name,
        [&](size_t i) { return colours[i][3] == 0 ? 0 : std::bit_cast<uint32_t>(colours[i]); },
        [](uint32_t key) { return colour_value(std::bit_cast<Colour>(key)); });
  }
  Mask mask = index_pixels(extent, name, [&](size_t i) { return *pixel(i); }, grey_value);
  if (stored.palette.empty()) return mask;
  // Where places share a colour, only the places can be meant.
  std::set<Colour> colours;
  for (const MaskValue& value : mask.values) colours.insert(stored.palette[value.level]);
  if (colours.size() < mask.values.size()) return mask;
  for (MaskValue& value : mask.values) value.colour = stored.palette[value.level];
  return mask;
}

// JPEG smears every value, so only black and white can be told again.
Mask from_jpeg(const Image& grey, std::string_view name) {
  constexpr int kNoise = 32;
  constexpr int kMostStray = 16;
  const auto is_between = [&](size_t i) {
    return grey.pixels[i] > kNoise && grey.pixels[i] < 255 - kNoise;
  };
  // Along an edge a grey is one pixel wide, but within a third class it is flat.
  int64_t flat = 0;
  for (size_t i = grey.width + 1; i < grey.pixels.size(); ++i) {
    const auto is_like = [&](size_t other) {
      return std::abs(grey.pixels[i] - grey.pixels[other]) < 4;
    };
    flat += is_between(i) && is_like(i - 1) && is_like(i - grey.width) ? 1 : 0;
  }
  const uint8_t brightest = std::ranges::max(grey.pixels);
  if (flat > kMostStray + std::ssize(grey.pixels) / 10'000 || (brightest > 0 && brightest < 128)) {
    fail("{}: a mask in JPEG must be black and white. Save it as PNG, which keeps values exact.",
         name);
  }
  return index_pixels(
      {grey.height, grey.width}, name, [&](size_t i) { return grey.pixels[i] < 128 ? 0 : 255; },
      grey_value);
}

}  // namespace

MaskValue grey_value(int64_t level) {
  const auto byte = static_cast<uint8_t>(level);
  return level == byte ? MaskValue{level, Colour{byte, byte, byte, 255}} : MaskValue{level};
}

Mask decode_mask(std::span<const std::byte> bytes, std::string_view name) {
  if (format_of(as_octets(bytes), name) == ImageFormat::Jpeg) {
    return from_jpeg(convert_channels(decode_image(bytes, name), 1), name);
  }
  return from_png(decode_png(as_octets(bytes), name, Palette::Keep), name);
}

Mask to_mask(const Tensor& classes, std::string_view name) {
  const auto* levels = reinterpret_cast<const int64_t*>(classes.bytes().data());
  return index_pixels(
      {classes.dim(-2), classes.dim(-1)}, name,
      [&](size_t i) { return std::max<int64_t>(levels[i], -1); },
      [&](int64_t level) {
        if (level > kWidestLevel) fail("{}: the class {} is over {}", name, level, kWidestLevel);
        return grey_value(level);
      });
}

std::string encode_mask(const Mask& mask) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(mask.values, holds); };
  const bool is_wide = !all([](const MaskValue& value) { return value.colour.has_value(); });
  const bool has_levels = all([](const MaskValue& value) { return value.level >= 0; });
  const bool is_opaque = is_wide || all([](const MaskValue& v) { return (*v.colour)[3] == 255; });

  StoredPng stored{{mask.extent.height, mask.extent.width}, is_wide};
  stored.bytes.channels = is_wide ? 2 : has_levels ? 1 : is_opaque ? 3 : 4;
  if (!is_wide && has_levels && !all([](const MaskValue& v) { return v == grey_value(v.level); })) {
    stored.palette.resize(kPaletteSize, {0, 0, 0, 255});
    for (const auto& [level, colour] : mask.values) stored.palette.at(level) = *colour;
  }
  std::vector<uint8_t>& bytes = stored.bytes.pixels;
  bytes.reserve(mask.pixels.size() * stored.bytes.channels);
  for (const uint16_t place : mask.pixels) {
    const auto& [level, colour] = mask.values[place];
    if (is_wide) bytes.push_back(level >> 8);
    if (is_wide || has_levels) {
      bytes.push_back(level);
    } else {
      bytes.insert(bytes.end(), colour->begin(), colour->begin() + stored.bytes.channels);
    }
  }
  return encode_png(stored);
}

}  // namespace impel::pictures
