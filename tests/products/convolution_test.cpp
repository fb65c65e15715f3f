#include "backends/cpu/products/convolution.h"

#include <fmt/core.h>

#include "backends/cpu/products/planning.h"
#include "base/random_bits.h"
#include "products/each_target.h"
#include "products/harness.h"

namespace impel::cpu {
namespace {

ConvAxis axis(int64_t input, int64_t kernel, int64_t padding = 0, int64_t stride = 1,
              int64_t dilation = 1) {
  const int64_t output = (input + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
  return {input, output, kernel, stride, dilation, padding};
}

ConvProblem conv2d(int64_t batch, int64_t in, int64_t out, ConvAxis side, int64_t groups = 1) {
  return {batch, in, out, groups, {ConvAxis{}, side, side}};
}

int64_t product(const ConvProblem& p, int64_t ConvAxis::* size) {
  return p.axes[0].*size * p.axes[1].*size * p.axes[2].*size;
}

/// The input pixel that an output pixel meets at a tap, or -1 in the padding.
int64_t input_pixel(const ConvProblem& p, int64_t output, int64_t tap) {
  int64_t pixel = 0;
  int64_t stride = 1;
  for (int i = 2; i >= 0; --i) {
    const ConvAxis& a = p.axes[i];
    const int64_t at = output % a.output * a.stride + tap % a.kernel * a.dilation - a.padding;
    if (at < 0 || at >= a.input) return -1;
    pixel += at * stride;
    stride *= a.input;
    output /= a.output;
    tap /= a.kernel;
  }
  return pixel + output * stride;
}

struct Convolution {
  explicit Convolution(const ConvProblem& problem) : p(problem) {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (const int64_t input = input_pixel(p, output, tap); input >= 0) meet(input, output, tap);
      }
    }
  }

  void meet(int64_t input, int64_t output, int64_t tap) {
    const int64_t group_outs = p.out_channels / p.groups;
    for (int64_t out = 0; out < p.out_channels; ++out) {
      const int64_t x_at = input * p.in_channels + out / group_outs * group_ins;
      const int64_t y_at = output * p.out_channels + out;
      const int64_t w_at = out * group_ins * taps + tap;
      y.add_dot(y_at, x.data() + x_at, 1, w.data() + w_at, taps, group_ins);
      dx.add_scaled(x_at, 1, dy.data()[y_at], w.data() + w_at, taps, group_ins);
      dw.add_scaled(w_at, taps, dy.data()[y_at], x.data() + x_at, 1, group_ins);
    }
  }

  ConvProblem p;
  int64_t inputs = p.batch * product(p, &ConvAxis::input);
  int64_t outputs = p.batch * product(p, &ConvAxis::output);
  int64_t taps = product(p, &ConvAxis::kernel);
  int64_t group_ins = p.in_channels / p.groups;
  Buffer x = Buffer::random(inputs * p.in_channels, 1);
  Buffer w = Buffer::random(p.out_channels * group_ins * taps, 2);
  Buffer dy = Buffer::random(outputs * p.out_channels, 3);
  Expected y{outputs * p.out_channels};
  Expected dx{inputs * p.in_channels};
  Expected dw{p.out_channels * group_ins * taps};
};

std::string describe(const ConvProblem& p) {
  std::string text = fmt::format("batch {}, {} to {} channels in {} groups", p.batch, p.in_channels,
                                 p.out_channels, p.groups);
  for (const ConvAxis& a : p.axes) {
    text += fmt::format("; {} to {}, kernel {}, stride {}, dilation {}, padding {}", a.input,
                        a.output, a.kernel, a.stride, a.dilation, a.padding);
  }
  return text;
}

void check(const ConvProblem& p) {
  SCOPED_TRACE(describe(p));
  const Convolution c(p);
  on_each_target([&] {
    SCOPED_TRACE("forward");
    check_kernel(
        c.y, p.out_channels, [&](int threads) { return conv_forward_workspace(p, threads); },
        [&](float* y, Epilogue epilogue, Resources resources) {
          conv_forward(p, c.x.data(), c.w.data(), y, epilogue, resources);
        });
  });
  on_each_target([&] {
    SCOPED_TRACE("input gradient");
    check_kernel(
        c.dx, p.in_channels, [&](int threads) { return conv_input_grad_workspace(p, threads); },
        [&](float* dx, Epilogue epilogue, Resources resources) {
          conv_input_grad(p, c.dy.data(), c.w.data(), dx, epilogue, resources);
        });
  });
  on_each_target([&] {
    SCOPED_TRACE("weight gradient");
    check_kernel(
        c.dw, 0, [&](int threads) { return conv_weight_grad_workspace(p, threads); },
        [&](float* dw, Epilogue, Resources resources) {
          conv_weight_grad(p, c.x.data(), c.dy.data(), dw, resources);
        });
  });
}

TEST(Convolution, CommonLayers) {
  check(conv2d(5, 1, 32, axis(28, 3, 1)));
  check(conv2d(2, 32, 64, axis(14, 3, 1)));
  check(conv2d(1, 3, 20, axis(37, 7, 3, 2)));
  check(conv2d(3, 70, 130, axis(7, 1)));
  check(conv2d(2, 40, 72, axis(9, 1, 0, 2)));
  check(conv2d(2, 17, 33, axis(11, 3, 1, 2)));
  check(conv2d(2, 19, 40, axis(12, 2, 0, 2)));
}

TEST(Convolution, GroupsAndDepthwise) {
  check(conv2d(2, 12, 54, axis(9, 3, 1), 3));
  check(conv2d(1, 140, 136, axis(5, 3, 1), 2));
  check(conv2d(3, 43, 43, axis(17, 3, 1), 43));
  check(conv2d(2, 16, 16, axis(13, 5, 2, 2), 16));
  check(conv2d(2, 5, 15, axis(8, 3, 1), 5));
  check(conv2d(2, 1, 1, axis(8, 3, 1)));
}

TEST(Convolution, OneAndThreeAxes) {
  check({2, 5, 18, 1, {ConvAxis{}, ConvAxis{}, axis(2500, 4, 3, 1, 2)}});
  check({1, 1, 24, 1, {ConvAxis{}, ConvAxis{}, axis(6001, 10, 0, 5)}});
  check({2, 4, 9, 1, {axis(7, 3, 1), axis(9, 2, 0, 2), axis(8, 3, 2, 1, 2)}});
  check({1, 2, 5, 1, {axis(3, 2), axis(37, 3, 1), axis(35, 1)}});
}

TEST(Convolution, PixelsAndTapsThatMeetNothing) {
  check(conv2d(2, 3, 5, axis(3, 2, 4)));
  check(conv2d(2, 3, 5, axis(1, 5, 2)));
  check(conv2d(2, 3, 5, axis(14, 2, 0, 5)));
  check(conv2d(2, 3, 5, axis(2, 3, 7, 1, 5)));
  check(conv2d(2, 3, 5, {.input = 9, .output = 4, .kernel = 2, .padding = -2}));
}

TEST(Convolution, WeightsBeyondTheCache) {
  // More than one block of packed weights, by depth and by panels, in either direction.
  const int64_t many = level2_floats() / 2 / (25 * 16) + 3;
  check(conv2d(1, many, 17, axis(5, 5, 1)));
  check(conv2d(1, 17, many, axis(5, 5, 1)));
}

TEST(Convolution, RandomGeometry) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    uint64_t counter = 0;
    const auto up_to = [&](int64_t most) -> int64_t {
      return 1 + random_bits(seed, counter++) % most;
    };
    const int64_t groups = up_to(3);
    ConvProblem p{up_to(3), groups * up_to(5), groups * up_to(20), groups};
    for (int64_t i = up_to(3) - 1; i < 3; ++i) {
      p.axes[i] = {up_to(9), up_to(6), up_to(4), up_to(4), up_to(3), up_to(4) - 1};
    }
    // Every fourth is made large enough to be shared between threads.
    if (seed % 4 == 0) {
      const int64_t work =
          product(p, &ConvAxis::output) * product(p, &ConvAxis::kernel) * p.in_channels * 16;
      p.batch = std::min<int64_t>(1'000'000 / work + 1, 500);
    }
    check(p);
  }
}

}  // namespace
}  // namespace impel::cpu
