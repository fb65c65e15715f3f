#include "backends/cpu/products/convolution.h"

#include <fmt/core.h>

#include "backends/cpu/products/integer_conv.h"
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
  explicit Convolution(const ConvProblem& problem,
                       FunctionRef<void(const Convolution&)> change_operands = {})
      : p(problem) {
    if (change_operands) change_operands(*this);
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
  int64_t inputs = p.batch * p.product_of(&ConvAxis::input);
  int64_t outputs = p.batch * p.product_of(&ConvAxis::output);
  int64_t taps = p.product_of(&ConvAxis::kernel);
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

Buffer packed_by(const Packing& packing, const void* weights) {
  Buffer packed(packing.floats);
  packing.pack(weights, packed.data(), 2);
  return packed;
}

void check_direction(const ConvProblem& p, const Convolution& c, Direction direction) {
  const bool forward = direction == Direction::Forward;
  SCOPED_TRACE(fmt::format("{}, packed: {}", forward ? "forward" : "input gradient", p.packed));
  const Buffer w = p.packed ? packed_by(conv_packing(p, direction), c.w.data()) : c.w;
  check_kernel(
      forward ? c.y : c.dx, forward ? p.out_channels : p.in_channels,
      [&](int threads) { return conv_workspace(p, direction, threads); },
      [&](float* result, Epilogue epilogue, Resources resources) {
        convolve(p, direction, (forward ? c.x : c.dy).data(), w.data(), result, epilogue,
                 resources);
      });
}

void check(const ConvProblem& p, const Convolution& c, bool also_packed) {
  SCOPED_TRACE(describe(p));
  ConvProblem packed = p;
  packed.packed = true;
  on_each_target([&] {
    for (const Direction direction : {Direction::Forward, Direction::Backward}) {
      check_direction(p, c, direction);
      if (also_packed) check_direction(packed, c, direction);
    }
    SCOPED_TRACE("weight gradient");
    check_kernel(
        c.dw, 0, [&](int threads) { return conv_weight_grad_workspace(p, threads); },
        [&](float* dw, Epilogue, Resources resources) {
          conv_weight_grad(p, c.x.data(), c.dy.data(), dw, resources);
        });
  });
}

void check(const ConvProblem& p, bool also_packed = true) { check(p, Convolution(p), also_packed); }

// Its errors follow the terms of a whole window, even for a result that meets few of them.
void check_winograd(ConvProblem p) {
  p.method = ConvMethod::Winograd;
  Convolution c(p);
  for (Expected* want : {&c.y, &c.dx, &c.dw}) {
    std::ranges::fill(want->magnitudes, 2 * std::ranges::max(want->magnitudes));
  }
  check(p, c, true);
}

// Makes `floats` whole numbers of all that `dtype` holds, and gives them as that type.
Buffer make_whole(const Buffer& floats, DType dtype) {
  const int64_t count = std::ssize(floats.values());
  Buffer bytes(ceil_div(count, 4));
  for (int64_t i = 0; i < count; ++i) {
    float& x = floats.data()[i];
    x = dtype == DType::F32 ? std::round(255 * x)
                            : std::floor(128 * x) + (dtype == DType::U8 ? 128 : 0);
    reinterpret_cast<uint8_t*>(bytes.data())[i] = static_cast<uint8_t>(static_cast<int>(x));
  }
  return dtype == DType::F32 ? floats : bytes;
}

void check_integers(const ConvProblem& p, DType input_type, DType weight_type) {
  SCOPED_TRACE(describe(p));
  Buffer x(0);
  Buffer w(0);
  Convolution c(p, [&](const Convolution& operands) {
    x = make_whole(operands.x, input_type);
    w = make_whole(operands.w, weight_type);
  });
  std::ranges::fill(c.y.magnitudes, 0);
  IntegerConv conv{p, input_type, weight_type, {p.in_channels * c.taps, c.taps}};
  on_each_target([&] {
    for (const bool packed : {false, true}) {
      conv.problem.packed = packed;
      const Buffer weights = packed ? packed_by(integer_conv_packing(conv), w.data()) : w;
      check_kernel(
          c.y, p.out_channels, [&](int threads) { return integer_conv_workspace(conv, threads); },
          [&](float* y, Epilogue epilogue, Resources resources) {
            integer_conv(conv, x.data(), weights.data(), y, epilogue, resources);
          });
    }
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

TEST(Convolution, DepthwiseWindowsThatSlide) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const int padding : {0, taps / 2, taps - 1, taps + 1}) {
      check(conv2d(2, 21, 21, axis(16, taps, padding, stride), 21));
    }
    check(conv2d(1, 2, 2, axis(1, taps, taps / 2, stride), 2));
  }
  // Shared out by channels, and then by lines.
  check(conv2d(1, 300, 300, axis(7, 3, 1), 300));
  check({3, 32, 32, 32, {ConvAxis{}, axis(40, 2, 3), axis(30, 3, 1)}});
  check({2,
         8,
         8,
         8,
         {ConvAxis{}, ConvAxis{}, {.input = 30, .output = 23, .kernel = 3, .padding = -2}}});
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
          p.product_of(&ConvAxis::output) * p.product_of(&ConvAxis::kernel) * p.in_channels * 16;
      p.batch = std::min<int64_t>(1'000'000 / work + 1, 500);
    }
    check(p, seed % 4 == 1);
  }
}

TEST(Convolution, ByWinogradsMethod) {
  check_winograd(conv2d(2, 32, 64, axis(14, 3, 1)));
  check_winograd(conv2d(3, 17, 19, axis(21, 3, 1)));
  check_winograd(conv2d(1, 150, 70, axis(7, 3, 0)));
  check_winograd(conv2d(1, 20, 140, axis(5, 3, 2)));
  check_winograd({2, 16, 18, 1, {ConvAxis{}, axis(1, 3, 1), axis(37, 3, 4)}});
}

TEST(Convolution, WinogradIsChosenOnlyWhereItAppliesAndGains) {
  EXPECT_LT(winograd_share(conv2d(8, 64, 64, axis(56, 3, 1))), 0.5);
  EXPECT_GT(winograd_share(conv2d(1, 512, 512, axis(2, 3, 1))), 1);
  for (const ConvProblem& p :
       {conv2d(8, 3, 64, axis(56, 3, 1)), conv2d(8, 64, 64, axis(56, 3, 1, 2)),
        conv2d(8, 64, 64, axis(56, 3, 1, 1, 2)), conv2d(8, 64, 64, axis(56, 5)),
        conv2d(8, 64, 64, axis(56, 3, 1), 2)}) {
    EXPECT_TRUE(std::isinf(winograd_share(p))) << describe(p);
  }
}

TEST(Convolution, OfIntegersIsExact) {
  check_integers(conv2d(2, 20, 70, axis(9, 3, 1)), DType::U8, DType::I8);
  check_integers(conv2d(1, 3, 17, axis(15, 7, 3, 2)), DType::U8, DType::I8);
  check_integers(conv2d(3, 13, 5, axis(6, 1)), DType::I8, DType::U8);
  check_integers(conv2d(1, 24, 33, axis(8, 2)), DType::F32, DType::F32);
}

}  // namespace
}  // namespace impel::cpu
