// Convolution, pooling and resizing.
#include "conformance/table.h"

namespace impel::test {
namespace {

void add_convolutions(Table& t) {
  const auto row = [&t](const std::string& name, Flags flags, const Shape& input,
                        const Shape& weight, const ConvOptions& options = {}) {
    t.add("conv, " + name, flags, {real(input), real(weight), real({weight[0]})},
          [options](Args x) { return conv(x[0], x[1], x[2], options); });
  };
  row("1-D", kGolden, {2, 2, 7}, {3, 2, 3}, {.stride = 2, .padding = 1});
  row("2-D", kGolden, {2, 2, 4, 3}, {2, 2, 3, 3}, {.padding = 1});
  row("3-D", kGolden, {1, 2, 3, 4, 3}, {2, 2, 2, 2, 2},
      {.stride = {1, 2, 1}, .padding = {0, 1, 0}, .dilation = {1, 1, 2}});
  row("each axis its own", kGolden, {1, 1, 6, 7}, {2, 1, 3, 2},
      {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 3}});
  row("groups", kGolden, {1, 4, 3, 3}, {6, 2, 2, 2}, {.groups = 2});
  row("depthwise, doubling", kGolden, {1, 2, 4, 4}, {4, 1, 3, 3},
      {.stride = 2, .padding = 1, .groups = 2});
  row("stride beyond the kernel", kGolden, {1, 1, 6, 7}, {2, 1, 2, 1}, {.stride = 3});
  row("padding beyond the kernel", kGolden, {1, 1, 2, 2}, {1, 1, 2, 2}, {.padding = 3});
  row("no samples", kGolden, {0, 2, 4, 4}, {3, 2, 3, 3});
  row("no input channels", 0, {2, 0, 4, 4}, {3, 0, 3, 3});
  row("windows that hold only padding", 0, {2, 17, 2, 3}, {19, 17, 2, 2},
      {.stride = 3, .padding = 4, .dilation = 5});
  row("one pixel", 0, {3, 9, 1, 1}, {17, 9, 3, 3}, {.padding = 1});
  row("kernel as large as the image", 0, {3, 5, 7, 5}, {9, 5, 7, 5});
  row("pointwise", 0, {2, 17, 7, 9}, {33, 17, 1, 1});
  row("pointwise, strided and padded", 0, {2, 17, 7, 8}, {19, 17, 1, 1},
      {.stride = 2, .padding = 1});
  row("first layer", 0, {5, 1, 28, 28}, {32, 1, 3, 3}, {.padding = 1});
  row("stem", 0, {1, 3, 23, 21}, {17, 3, 7, 7}, {.stride = 2, .padding = 3});
  row("patches", 0, {2, 3, 16, 24}, {19, 3, 8, 8}, {.stride = 8});
  row("3 by 3, odd channels", 0, {2, 19, 9, 7}, {35, 19, 3, 3}, {.padding = 1});
  row("3 by 3, whole vectors", kOneType, {1, 32, 14, 14}, {32, 32, 3, 3}, {.padding = 1});
  row("3 by 3, unpadded", kOneType, {2, 32, 7, 8}, {48, 32, 3, 3});
  row("3 by 3, deep", kOneType, {1, 263, 4, 5}, {17, 263, 3, 3}, {.padding = 1});
  row("strided and dilated", 0, {2, 9, 13, 14}, {17, 9, 3, 3},
      {.stride = 2, .padding = 2, .dilation = 2});
  row("depthwise", 0, {2, 35, 9, 11}, {35, 1, 5, 5}, {.padding = 2, .groups = 35});
  row("odd groups", 0, {2, 15, 7, 6}, {51, 5, 3, 2}, {.stride = {1, 2}, .padding = 1, .groups = 3});
  row("long 1-D", 0, {1, 3, 2053}, {5, 3, 9}, {.padding = 4, .dilation = 3});
  row("3-D, groups", 0, {2, 6, 5, 6, 7}, {18, 3, 3, 3, 3},
      {.stride = {2, 1, 2}, .padding = 1, .groups = 2});

  row("3x3 among many channels", kOneType, {2, 33, 13, 14}, {35, 33, 3, 3}, {.padding = 1});

  const auto bare = [](Args x) { return conv(x[0], x[1], {}, {.padding = 1}); };
  t.add("conv, no bias", kGolden, {real({1, 2, 3, 3}), real({2, 2, 2, 2})}, bare);
  t.add("conv, NaN stays local", kGolden | kNoGradient,
        {real({1, 1, 7, 7}).sprinkled(kNan, 23), real({1, 1, 3, 3})}, bare);
  t.add("conv, NaN stays local among many channels", kNoGradient | kOneType,
        {real({1, 32, 12, 12}).sprinkled(kNan, 1500), real({32, 32, 3, 3})}, bare);
  t.add("conv, a huge input overflows nothing", kNoGradient | kOneType,
        {real({1, 32, 12, 12}).sprinkled(3e38, 4000), real({32, 32, 3, 3}, -0.3, 0.3)}, bare);
}

void add_transposed_convolutions(Table& t) {
  const auto row = [&t](const std::string& name, Flags flags, const Shape& input,
                        const Shape& weight, const ConvOptions& options = {}) {
    t.add("conv_transpose, " + name, flags,
          {real(input), real(weight), real({weight[1] * options.groups})},
          [options](Args x) { return conv_transpose(x[0], x[1], x[2], options); });
  };
  row("1-D", kGolden, {2, 2, 4}, {2, 3, 3}, {.stride = 2, .padding = 1, .output_padding = 1});
  row("2-D", kGolden, {1, 2, 3, 2}, {2, 2, 2, 3});
  row("3-D", kGolden, {1, 2, 2, 2, 2}, {2, 1, 2, 2, 2}, {.stride = {2, 1, 2}});
  row("each axis its own", kGolden, {1, 1, 3, 3}, {1, 2, 2, 2},
      {.stride = {3, 1}, .padding = {1, 0}, .dilation = {1, 2}, .output_padding = {2, 0}});
  row("groups", kGolden, {1, 4, 2, 2}, {4, 3, 2, 2}, {.groups = 2});
  row("output padding within the dilation", kGolden, {1, 1, 4}, {1, 2, 2},
      {.dilation = 3, .output_padding = 2});
  row("no samples", 0, {0, 2, 3, 3}, {2, 3, 2, 2});
  row("stride beyond the kernel", 0, {2, 17, 3, 4}, {17, 19, 2, 1},
      {.stride = 3, .output_padding = 2});
  row("doubling", 0, {2, 19, 7, 9}, {19, 17, 2, 2}, {.stride = 2});
  row("overlapping", 0, {2, 9, 7, 5}, {9, 17, 4, 4}, {.stride = 2, .padding = 1});
  row("depthwise", 0, {2, 17, 5, 6}, {17, 1, 3, 3},
      {.stride = 2, .padding = 1, .groups = 17, .output_padding = 1});
  t.add("conv_transpose, no bias", kGolden, {real({1, 2, 3}), real({2, 2, 2})},
        [](Args x) { return conv_transpose(x[0], x[1]); });
}

void add_pools(Table& t) {
  const auto both = [&t](const std::string& name, Flags flags, const Input& input,
                         const Spatial& window, const PoolOptions& options = {}) {
    t.add("max_pool, " + name, flags | kExact, {input},
          [=](Args x) { return max_pool(x[0], window, options); });
    t.add("avg_pool, " + name, flags, {input},
          [=](Args x) { return avg_pool(x[0], window, options); });
  };
  both("1-D", kGolden, real({2, 2, 7}), 3, {.stride = 2});
  both("2-D", kGolden, real({1, 2, 5, 4}), 2);
  both("3-D", kGolden, real({1, 1, 4, 3, 4}), {2, 3, 2},
       {.stride = Spatial{2, 1, 1}, .padding = {1, 0, 0}});
  both("padded", kGolden, real({1, 1, 5, 6}, -3, -1), 3, {.stride = 2, .padding = 1});
  both("padding not counted", kGolden, real({1, 1, 5, 6}), 3,
       {.stride = 2, .padding = 1, .count_padding = false});
  both("ceil mode", kGolden, real({1, 1, 5, 6}), {2, 3}, {.stride = 2, .ceil_mode = true});
  both("ceil mode, padded", kGolden, real({1, 1, 5, 6}), {2, 3},
       {.stride = 2, .padding = 1, .ceil_mode = true});
  both("ceil mode, padding not counted", kGolden, real({1, 1, 5, 6}), {2, 3},
       {.stride = 2, .padding = 1, .ceil_mode = true, .count_padding = false});
  both("ceil mode, window beyond the image", kGolden, real({1, 1, 2, 3}), 4,
       {.stride = 3, .ceil_mode = true});
  both("stride beyond the window", kGolden, real({1, 1, 8}), 2, {.stride = 3});
  both("ties", kGolden | kNotSmooth, whole({1, 2, 4, 5}, 0, 2), 2, {.stride = 1});
  both("NaN", kGolden | kNoGradient, real({1, 2, 4, 6}).sprinkled(kNan, 7), 2);
  both("minus infinity", kGolden | kNotSmooth, real({1, 1, 4, 4}).sprinkled(-kInf, 1), 3,
       {.stride = 2, .padding = 1});
  both("no samples", 0, real({0, 2, 4, 4}), 2);
  both("window of one", 0, real({2, 3, 4, 5}), 1);
  both("ties, many channels", kNotSmooth, whole({2, 19, 6, 7}, 0, 2), 2);
  both("NaN, many channels", kNoGradient, real({2, 19, 6, 7}).sprinkled(kNan, 11), 3,
       {.stride = 2, .padding = 1});
  both("window of more than 256", 0, real({1, 3, 17, 35}), 17);
  both("overlapping", 0, real({2, 17, 11, 9}), 3, {.stride = 2, .padding = 1});
  both("large", 0, real({4, 33, 29, 28}), 2);
  const PoolOptions dilated{.stride = 1, .padding = {1, 0}, .dilation = {2, 3}};
  t.add("max_pool, dilated", kGolden | kExact, {real({1, 1, 5, 6})},
        [=](Args x) { return max_pool(x[0], 2, dilated); });
  t.add("avg_pool, dilated", 0, {real({1, 9, 5, 6})},
        [=](Args x) { return avg_pool(x[0], 2, dilated); });
}

void add_adaptive_pools(Table& t) {
  const auto both = [&t](const std::string& name, Flags flags, const Input& input,
                         const Spatial& size) {
    t.add("adaptive_max_pool, " + name, flags | kExact, {input},
          [=](Args x) { return adaptive_max_pool(x[0], size); });
    t.add("adaptive_avg_pool, " + name, flags, {input},
          [=](Args x) { return adaptive_avg_pool(x[0], size); });
  };
  both("1-D", kGolden, real({2, 2, 7}), 3);
  both("uneven", kGolden, real({1, 1, 5, 7}), {3, 4});
  both("even", kGolden, real({1, 1, 4, 6}), 2);
  both("global", kGolden, real({2, 2, 3, 3}), 1);
  both("global, ties", kGolden | kNotSmooth, whole({1, 2, 3, 3}, 0, 2), 1);
  both("uneven, ties", kGolden | kNotSmooth, whole({1, 1, 5, 5}, 0, 2), 3);
  both("enlarging", kGolden, real({1, 1, 2, 3}), {3, 7});
  both("3-D", kGolden, real({1, 1, 3, 4, 3}), {2, 3, 1});
  both("NaN", kGolden | kNoGradient, real({1, 1, 5, 7}).sprinkled(kNan, 17), {3, 4});
  both("no samples", 0, real({0, 2, 5, 5}), 2);
  both("many channels", 0, real({3, 35, 13, 11}), {5, 3});
}

void add_resizes(Table& t) {
  const std::pair<std::string, ResizeOptions> modes[] = {
      {"nearest", {Interpolation::Nearest}},
      {"linear", {Interpolation::Linear}},
      {"linear, corners aligned", {Interpolation::Linear, true}},
      {"cubic", {Interpolation::Cubic}},
      {"cubic, corners aligned", {Interpolation::Cubic, true}}};
  for (const auto& mode : modes) {
    const auto row = [&](const std::string& name, Flags flags, const Input& input,
                         const Spatial& size) {
      t.add("resize, " + mode.first + ", " + name, flags, {input},
            [size, options = mode.second](Args x) { return resize(x[0], size, options); });
    };
    const Flags if_pytorch_can = mode.second.mode == Interpolation::Cubic ? 0 : kGolden;
    row("up", kGolden, real({1, 1, 3, 4}), {7, 5});
    row("down", kGolden, real({1, 1, 5, 7}), {2, 3});
    row("from one and to one", kGolden, real({1, 2, 1, 4}), {3, 1});
    row("1-D", if_pytorch_can, real({2, 1, 5}), 10);
    row("3-D", if_pytorch_can, real({1, 1, 2, 3, 4}), {3, 3, 2});
    row("many channels", 0, real({2, 17, 9, 11}), {18, 13});
  }
  t.add("resize, NaN stays local", kGolden | kNoGradient, {real({1, 1, 5, 7}).sprinkled(kNan, 17)},
        [](Args x) {
          return Tensors{resize(x[0], {7, 8}, {Interpolation::Nearest}), resize(x[0], {2, 4})};
        });
}

}  // namespace

void add_images(Table& table) {
  add_convolutions(table);
  add_transposed_convolutions(table);
  add_pools(table);
  add_adaptive_pools(table);
  add_resizes(table);
}

}  // namespace impel::test
