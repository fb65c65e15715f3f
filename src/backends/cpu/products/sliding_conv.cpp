// A depthwise convolution of the usual sizes, a line at a time. With no stride, its input gradient
// is one too, with the taps taken last first.
#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/planning.h"
#include "backends/cpu/products/sliding.h"

namespace impel::cpu {
namespace {

/// As the forward convolution that it amounts to.
ConvAxis facing(ConvAxis axis, Direction direction) {
  if (direction == Direction::Forward) return axis;
  return {axis.output, axis.input, axis.kernel, 1, 1, axis.kernel - 1 - axis.padding};
}

/// Writes [taps, channels].
void pack(const ConvProblem& problem, Direction direction, const float* weights, float* to) {
  const int64_t taps = problem.product_of(&ConvAxis::kernel);
  const int64_t channels = problem.groups;
  const Rows rows = direction == Direction::Forward ? Rows{to, channels}
                                                    : Rows{to + (taps - 1) * channels, -channels};
  copy_matrix({weights, {1, taps}}, taps, channels, rows);
}

int64_t weight_floats(const ConvProblem& problem) {
  return problem.groups * problem.product_of(&ConvAxis::kernel);
}

class Slider {
 public:
  Slider(const ConvProblem& problem, Direction direction, const ConvOperands& operands)
      : down_(facing(problem.axes[1], direction)),
        across_(facing(problem.axes[2], direction)),
        channels_(problem.groups),
        operands_(operands),
        kernel_(slide_kernel(across_.kernel, across_.stride)) {}

  [[nodiscard]] int64_t lines_in_image() const { return down_.output; }
  [[nodiscard]] int64_t line_pixels() const { return across_.output; }

  void compute(int worker, int64_t line, Range channels) const {
    const int64_t top = line % down_.output * down_.stride - down_.padding;
    const int64_t first_tap = std::clamp<int64_t>(-top, 0, down_.kernel);
    const int64_t source_line = line / down_.output * down_.input + top + first_tap;
    Slide slide{.source = operands_.source,
                .lines = std::min(down_.kernel, down_.input - top) - first_tap,
                .line_step = across_.input * channels_,
                .weights = operands_.weights + first_tap * across_.kernel * channels_,
                .result = operands_.result,
                .width = channels_,
                .channels = channels};
    if (operands_.ending != nullptr) slide.ending = *operands_.ending;
    const int64_t first_pixel = line * across_.output;
    for_blocks({0, across_.output}, kSlidingPixels, [&](Range pixels) {
      const int64_t left = pixels.begin * across_.stride - across_.padding;
      slide.first_source = (source_line * across_.input + left) * channels_;
      slide.inside = {-left, across_.input - left};
      slide.first_result = (first_pixel + pixels.begin) * channels_;
      slide.pixels = pixels.size();
      kernel_(slide);
      if (slide.ending.activation == Activation::None) return;
      std::array<int64_t, kSlidingPixels> rows;
      for (int64_t i = 0; i < kSlidingPixels; ++i) rows[i] = slide.first_result + i * channels_;
      activate(slide.ending.activation, slide.result, {rows.data(), slide.pixels, channels});
    });
    if (operands_.epilogue && operands_.ending == nullptr) {
      operands_.epilogue(worker, {first_pixel, first_pixel + across_.output}, channels);
    }
  }

 private:
  ConvAxis down_;
  ConvAxis across_;
  int64_t channels_;
  const ConvOperands& operands_;
  SlideKernel* kernel_;
};

int64_t workspace(const ConvProblem& problem, Direction /*direction*/, int /*threads*/) {
  return problem.packed ? 0 : weight_floats(problem) * int64_t{sizeof(float)};
}

Packing packing(const ConvProblem& problem, Direction direction) {
  return {"taps by channels", weight_floats(problem), [=](const void* weights, float* to, int) {
            pack(problem, direction, static_cast<const float*>(weights), to);
          }};
}

void run(const ConvProblem& problem, Direction direction, const ConvOperands& given,
         Resources resources) {
  // In multiply-adds: what moving a result costs, and tens of microseconds.
  constexpr int64_t kMovingCost = 64;
  constexpr int64_t kLeastTask = 3 << 20;
  // So few pixels are shared out by channels, as they are in the layers around this one.
  constexpr int64_t kFewPixels = 256;
  ConvOperands operands = given;
  if (!problem.packed) {
    auto* const packed = reinterpret_cast<float*>(resources.workspace);
    pack(problem, direction, given.weights, packed);
    operands.weights = packed;
  }
  const Slider slider(problem, direction, operands);
  const int64_t lines = problem.batch * slider.lines_in_image();
  const int64_t pixels = lines * slider.line_pixels();
  const int64_t work = pixels * (weight_floats(problem) + kMovingCost * problem.groups);
  const int threads = useful_threads(work, resources.threads);
  const int64_t channel_parts =
      pixels > kFewPixels ? 1
                          : std::min<int64_t>(threads, ceil_div(problem.groups, 4 * kLineFloats));
  const int64_t cuts = std::max<int64_t>(work / threads / kLeastTask, 1);
  const int64_t line_parts = std::min(lines, threads / channel_parts * cuts);
  parallel(threads, [&](Worker worker) {
    worker.for_tasks(channel_parts * line_parts, [&](int64_t task) {
      const Range channels = part_of(problem.groups, task / line_parts, channel_parts, kLineFloats);
      const Range mine = part_of(lines, task % line_parts, line_parts);
      for (int64_t line = mine.begin; line < mine.end; ++line) {
        slider.compute(worker.index, line, channels);
      }
    });
  });
}

}  // namespace

bool suits_sliding(const ConvProblem& problem, Direction direction) {
  const auto& [depth, down, across] = problem.axes;
  const auto is_plain = [&](const ConvAxis& axis) {
    return axis.dilation == 1 && (direction == Direction::Forward || axis.stride == 1);
  };
  const bool is_depthwise = problem.elements == Elements::Floats && problem.groups > 1 &&
                            problem.groups == problem.in_channels &&
                            problem.groups == problem.out_channels;
  return is_depthwise && depth.is_trivial() && is_plain(down) && is_plain(across) &&
         facing(across, direction).padding < across.kernel &&
         slide_kernel(across.kernel, across.stride) != nullptr;
}

const ConvKernel sliding_conv{workspace, packing, run};

}  // namespace impel::cpu
