#include <algorithm>

#include "simulator/fakes/cudnn.h"
#include "simulator/fakes/numbers.h"

namespace impel::simulator {
namespace {

using runtime::ConvCall;
using Axis = ConvCall::Axis;

int64_t volume(const ConvCall& conv, int64_t Axis::* extent) {
  int64_t product = 1;
  for (int i = 0; i < conv.rank; ++i) product *= conv.axes[i].*extent;
  return product;
}

// Of x, w and y.
std::array<int64_t, 3> elements_of(const ConvCall& conv) {
  return {conv.batch * volume(conv, &Axis::x) * conv.in,
          conv.out * volume(conv, &Axis::kernel) * (conv.in / conv.groups),
          conv.batch * volume(conv, &Axis::y) * conv.out};
}

int output_of(const ConvCall& conv) {
  if (conv.direction == ConvCall::Direction::Forward) return ConvCall::kY;
  return conv.direction == ConvCall::Direction::InputGrad ? ConvCall::kX : ConvCall::kW;
}

// The pixel of x that a tap reads for a pixel of y, or -1 in the padding.
int64_t source_of(const ConvCall& conv, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int i = conv.rank - 1; i >= 0; --i) {
    const Axis& axis = conv.axes[i];
    const int64_t at =
        pixel % axis.y * axis.stride + tap % axis.kernel * axis.dilation - axis.before;
    if (at < 0 || at >= axis.x) return -1;
    source += at * stride;
    stride *= axis.x;
    pixel /= axis.y;
    tap /= axis.kernel;
  }
  return pixel * stride + source;
}

// One group's share of one pixel of y. `patch` is what it sees of x, with zeros for the padding.
void convolve_patch(const ConvCall& conv, std::vector<float>& patch, float* w, float* y) {
  const int64_t length = std::ssize(patch);
  for (int64_t o = 0; o < conv.out / conv.groups; ++o, w += length) {
    switch (conv.direction) {
      case ConvCall::Direction::Forward: y[o] = dot(patch.data(), w, length); break;
      case ConvCall::Direction::InputGrad: add_scaled(patch.data(), w, y[o], length); break;
      case ConvCall::Direction::WeightGrad: add_scaled(w, patch.data(), y[o], length);
    }
  }
}

void convolve(const ConvCall& conv, float* x, float* w, float* y) {
  const int64_t depth = conv.in / conv.groups;
  const int64_t outs = conv.out / conv.groups;
  const bool writes_x = conv.direction == ConvCall::Direction::InputGrad;
  std::vector<int64_t> sources(volume(conv, &Axis::kernel));
  std::vector<float> patch(sources.size() * depth);
  const auto each_tap = [&](int64_t group, const auto& visit) {
    for (size_t tap = 0; tap < sources.size(); ++tap) {
      if (sources[tap] >= 0) visit(&patch[tap * depth], x + sources[tap] * conv.in + group * depth);
    }
  };
  for (int64_t pixel = 0; pixel < conv.batch * volume(conv, &Axis::y); ++pixel) {
    for (int64_t tap = 0; tap < std::ssize(sources); ++tap) {
      sources[tap] = source_of(conv, pixel, tap);
    }
    for (int64_t group = 0; group < conv.groups; ++group) {
      std::ranges::fill(patch, 0.0F);
      if (!writes_x) each_tap(group, [&](float* to, float* from) { std::copy_n(from, depth, to); });
      convolve_patch(conv, patch, w + group * outs * std::ssize(patch),
                     y + pixel * conv.out + group * outs);
      if (writes_x)
        each_tap(group, [&](float* from, float* to) { add_scaled(to, from, 1, depth); });
    }
  }
}

void interpret(const ConvCall& conv, const std::array<Array, 3>& arrays) {
  const int output = output_of(conv);
  std::array<std::vector<float>, 3> values;
  for (int operand = 0; operand < 3; ++operand) {
    values[operand].resize(elements_of(conv)[operand]);
    if (operand == output) continue;
    for (int64_t i = 0; i < std::ssize(values[operand]); ++i) {
      values[operand][i] = arrays[operand][i];
    }
  }
  convolve(conv, values[0].data(), values[1].data(), values[2].data());
  for (int64_t i = 0; i < std::ssize(values[output]); ++i) arrays[output].set(i, values[output][i]);
}

}  // namespace

const char* check(const runtime::LibraryCall& call, const ConvCall& conv) {
  require(conv.rank == 2 || conv.rank == 3, "a convolution cannot have {} axes", conv.rank);
  require(std::min({conv.batch, conv.in, conv.out, conv.groups}) > 0, "a convolution is empty");
  require(conv.in % conv.groups == 0 && conv.out % conv.groups == 0,
          "{} groups do not divide {} and {} channels", conv.groups, conv.in, conv.out);
  for (const Axis& axis : std::span(conv.axes).first(conv.rank)) {
    require(std::min({axis.x, axis.kernel, axis.stride, axis.dilation}) > 0 &&
                std::min(axis.before, axis.after) >= 0,
            "a convolution's axis is empty, or its padding is negative");
    const int64_t room = axis.before + axis.x + axis.after - (axis.kernel - 1) * axis.dilation - 1;
    require(room >= 0 && axis.y == room / axis.stride + 1, "an axis of y cannot have {} places",
            axis.y);
  }
  return call.dtype == DType::BF16 && knobs().architecture < 80 ? "bf16 needs sm_80" : nullptr;
}

Work work_of(const runtime::LibraryCall& call, const ConvCall& conv,
             std::span<void* const> operands) {
  constexpr std::array kNames{"x", "w", "y"};
  Operands checked;
  std::array<Array, 3> arrays;
  for (int i = 0; i < 3; ++i) {
    arrays[i] = {operands[i], call.dtype, call.tf32 && knobs().architecture >= 80};
    checked.add(kNames[i], operands[i], elements_of(conv)[i] * arrays[i].width(),
                i == output_of(conv));
  }
  return checked.used_by([=] { interpret(conv, arrays); });
}

}  // namespace impel::simulator
