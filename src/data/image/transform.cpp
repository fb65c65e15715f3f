// The arithmetic here is Pillow's, rounding included, since models are trained on its output.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "data/image/decoders.h"

namespace impel {
namespace {

constexpr int kWeightBits = 22;

void check_channels(int64_t channels, std::string_view op) {
  if (channels < 1 || channels > 4) fail("{}: an image has 1 to 4 channels, not {}", op, channels);
}

void check_size(int64_t height, int64_t width, std::string_view op) {
  if (height < 1 || width < 1) fail("{}: an image cannot be {} x {} pixels", op, width, height);
  check_pixel_limit(height, width, op);
}

void check(const Image& image, std::string_view op) {
  check_channels(image.channels, op);
  check_size(image.height, image.width, op);
  if (std::ssize(image.pixels) != image.height * image.width * image.channels) {
    fail("{}: {} bytes are not {} x {} pixels of {} channels", op, image.pixels.size(), image.width,
         image.height, image.channels);
  }
}

uint8_t luma(const uint8_t* rgb) {
  return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
}

// The inputs that make one output, and their fixed-point weights.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

// A triangle filter, widened when shrinking so that every input counts.
Taps taps_for(int64_t output, int64_t from, int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(scale, 1.0);
  const double centre = (static_cast<double>(output) + 0.5) * scale;
  const auto nearest = [](double x) { return static_cast<int64_t>(std::floor(x + 0.5)); };
  const auto height_at = [&](int64_t input) {
    const double distance = (static_cast<double>(input) - centre + 0.5) * (1 / radius);
    return std::max(1 - std::abs(distance), 0.0);
  };

  Taps taps{.first = std::max<int64_t>(nearest(centre - radius), 0)};
  const int64_t end = std::min(nearest(centre + radius), from);
  double total = 0;
  for (int64_t input = taps.first; input < end; ++input) total += height_at(input);
  for (int64_t input = taps.first; input < end; ++input) {
    taps.weights.push_back(nearest(height_at(input) / total * (1 << kWeightBits)));
  }
  return taps;
}

// Resizes the middle axis of [outer, from, inner] to `to`.
std::vector<uint8_t> resize_axis(const std::vector<uint8_t>& pixels, int64_t from, int64_t to,
                                 int64_t inner) {
  const int64_t outer = std::ssize(pixels) / (from * inner);
  std::vector<Taps> all_taps(to);
  for (int64_t output = 0; output < to; ++output) all_taps[output] = taps_for(output, from, to);

  std::vector<uint8_t> resized(outer * to * inner);
  uint8_t* out = resized.data();
  for (int64_t line = 0; line < outer; ++line) {
    for (const Taps& taps : all_taps) {
      const uint8_t* in = &pixels[(line * from + taps.first) * inner];
      for (int64_t i = 0; i < inner; ++i) {
        int64_t sum = 1 << (kWeightBits - 1);
        for (int64_t t = 0; t < std::ssize(taps.weights); ++t) {
          sum += int64_t{in[t * inner + i]} * taps.weights[t];
        }
        *out++ = std::min<int64_t>(sum >> kWeightBits, 255);
      }
    }
  }
  return resized;
}

}  // namespace

Image convert_channels(const Image& image, int64_t channels) {
  check(image, "convert_channels");
  check_channels(channels, "convert_channels");
  if (channels == image.channels) return image;
  const bool from_colour = image.channels >= 3;
  const bool from_alpha = image.channels % 2 == 0;

  const int64_t count = image.height * image.width;
  Image converted{image.height, image.width, channels, std::vector<uint8_t>(count * channels)};
  uint8_t* out = converted.pixels.data();
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* in = &image.pixels[i * image.channels];
    if (channels >= 3) {
      for (int c = 0; c < 3; ++c) *out++ = in[from_colour ? c : 0];
    } else {
      *out++ = from_colour ? luma(in) : in[0];
    }
    if (channels % 2 == 0) *out++ = from_alpha ? in[image.channels - 1] : 255;
  }
  return converted;
}

Image resize_image(const Image& image, int64_t height, int64_t width) {
  check(image, "resize_image");
  check_size(height, width, "resize_image");
  const std::vector<uint8_t> rows = resize_axis(image.pixels, image.width, width, image.channels);
  return {height, width, image.channels,
          resize_axis(rows, image.height, height, width * image.channels)};
}

Tensor to_tensor(const Image& image) {
  check(image, "to_tensor");
  const int64_t count = image.height * image.width;
  std::vector<uint8_t> planes(image.pixels.size());
  for (int64_t c = 0; c < image.channels; ++c) {
    for (int64_t i = 0; i < count; ++i)
      planes[c * count + i] = image.pixels[i * image.channels + c];
  }
  return {planes, {image.channels, image.height, image.width}};
}

}  // namespace impel
