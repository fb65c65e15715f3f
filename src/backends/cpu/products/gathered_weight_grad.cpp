// The weight gradient of a convolution with many channels, as an ordinary matrix product of dy's
// transpose and the windows of x. Read in place, those would be too far apart for the caches.
#include <limits>

#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/gemm.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

constexpr int64_t kBlockPixels = 256;

/// How threads share out the pixels and the input channels.
struct Grid {
  int64_t pixel_parts = 1;
  int64_t channel_parts = 1;
};

Grid choose_grid(int64_t pixels, int64_t channels, int64_t taps, int threads) {
  // Keeping a partial sum and adding it to the others costs as much as summing this many pixels.
  constexpr double kPartialSumCost = 48;
  // And packing an element of dy as much as multiplying it by this many of x.
  constexpr double kPackingCost = 24;
  Grid best;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min<int64_t>(threads, pixels); ++parts) {
    const int64_t others = std::min(threads / parts, ceil_div(channels, kLineFloats));
    const double cost = (ceil_div(pixels, parts) + (parts > 1 ? kPartialSumCost : 0)) *
                        (ceil_div(channels, others) * taps + kPackingCost);
    if (cost < least) {
      least = cost;
      best = {parts, others};
    }
  }
  return best;
}

bool is_pointwise(const ConvProblem& problem) {
  return std::ranges::all_of(problem.axes, [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
  });
}

struct Plan {
  Plan(const ConvProblem& of_problem, int most_threads)
      : problem(of_problem),
        threads(useful_threads(1.0 * pixels * taps * problem.in_channels * problem.out_channels,
                               most_threads)) {}

  [[nodiscard]] int64_t tasks() const { return grid.pixel_parts * grid.channel_parts; }
  [[nodiscard]] Range channels(int64_t part) const {
    return part_of(problem.in_channels, part, grid.channel_parts, kLineFloats);
  }

  const ConvProblem& problem;
  int64_t pixels = problem.batch * problem.product_of(&ConvAxis::output);
  int64_t taps = problem.product_of(&ConvAxis::kernel);
  int threads;
  Grid grid = choose_grid(pixels, problem.in_channels, taps, threads);
  /// Of a task's windows and of its sums, whose rows are [taps, its channels].
  int64_t width = taps * round_up(ceil_div(problem.in_channels, grid.channel_parts), kLineFloats);
  int64_t block_pixels = even_block(ceil_div(pixels, grid.pixel_parts), kBlockPixels);
  bool gathers = !is_pointwise(problem);
  bool keeps_sums = taps > 1 || grid.pixel_parts > 1;
  Gemm gemm{{problem.out_channels, width, block_pixels},
            {1, problem.out_channels},
            {gathers ? width : problem.in_channels, 1}};

  WorkspaceLayout layout;
  Slot<float> windows = layout.add<float>(gathers ? block_pixels * width : 0, threads);
  Slot<float> scratch = layout.add<float>(gemm.scratch_floats(), threads);
  Slot<float> sums = layout.add<float>(keeps_sums ? problem.out_channels * width : 0, tasks());
};

/// Copies some `channels` of the window of an output `pixel`, with zeros for the padding.
void gather(const ConvProblem& problem, const float* x, int64_t pixel, Range channels, float* to) {
  const auto& [depth, height, width] = problem.axes;
  const int64_t line = pixel / width.output;
  const int64_t plane = line / height.output;
  constexpr int64_t kOutside = -1;
  const auto meet = [](const ConvAxis& axis, int64_t outer, int64_t output, int64_t tap) {
    const int64_t at = output * axis.stride + tap * axis.dilation - axis.padding;
    return outer != kOutside && at >= 0 && at < axis.input ? outer * axis.input + at : kOutside;
  };
  for (int64_t d = 0; d < depth.kernel; ++d) {
    const int64_t in_plane = meet(depth, plane / depth.output, plane % depth.output, d);
    for (int64_t h = 0; h < height.kernel; ++h) {
      const int64_t in_line = meet(height, in_plane, line % height.output, h);
      for (int64_t w = 0; w < width.kernel; ++w, to += channels.size()) {
        const int64_t input = meet(width, in_line, pixel % width.output, w);
        if (input == kOutside) {
          std::fill_n(to, channels.size(), 0.0F);
        } else {
          std::copy_n(x + input * problem.in_channels + channels.begin, channels.size(), to);
        }
      }
    }
  }
}

/// Adds up the parts of some filters, always in the same order, and puts the taps innermost.
void combine(const Plan& plan, Range filters, std::byte* workspace, float* dw) {
  for (int64_t part = 0; part < plan.grid.channel_parts; ++part) {
    const Range channels = plan.channels(part);
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      float* const total = plan.sums.in(workspace, part) + filter * plan.width;
      for (int64_t task = part + plan.grid.channel_parts; task < plan.tasks();
           task += plan.grid.channel_parts) {
        add_floats(plan.sums.in(workspace, task) + filter * plan.width, plan.taps * channels.size(),
                   total);
      }
      float* const to = dw + (filter * plan.problem.in_channels + channels.begin) * plan.taps;
      if (plan.taps == 1) {
        std::copy_n(total, channels.size(), to);
      } else {
        copy_matrix({total, {1, channels.size()}}, channels.size(), plan.taps, {to, plan.taps});
      }
    }
  }
}

int64_t workspace(const ConvProblem& problem, int threads) {
  return Plan(problem, threads).layout.bytes();
}

void run(const ConvProblem& problem, const float* x, const float* dy, float* dw,
         Resources resources) {
  const Plan plan(problem, resources.threads);
  const auto sum = [&](int worker, int64_t task) {
    const Range channels = plan.channels(task % plan.grid.channel_parts);
    const Range share = part_of(plan.pixels, task / plan.grid.channel_parts, plan.grid.pixel_parts);
    float* const windows = plan.windows.in(resources.workspace, worker);
    for_blocks(share, plan.block_pixels, [&](Range pixels) {
      for (int64_t i = 0; i < pixels.size() && plan.gathers; ++i) {
        gather(problem, x, pixels.begin + i, channels, windows + i * plan.width);
      }
      const Range next{pixels.end, std::min(pixels.end + plan.block_pixels, share.end)};
      const auto rows_of = [&](const float* array, int64_t width) {
        return std::span(array + next.begin * width, next.size() * width);
      };
      const bool reads_whole_rows = !plan.gathers && plan.grid.channel_parts == 1;
      plan.gemm(
          {.size = {problem.out_channels, plan.taps * channels.size(), pixels.size()},
           .a = dy + pixels.begin * problem.out_channels,
           .b = plan.gathers ? windows : x + pixels.begin * problem.in_channels + channels.begin,
           .c = plan.keeps_sums ? Rows{plan.sums.in(resources.workspace, task), plan.width}
                                : Rows{dw + channels.begin, problem.in_channels},
           .accumulate = pixels.begin > share.begin,
           .scratch = plan.scratch.in(resources.workspace, worker),
           .next = {rows_of(dy, problem.out_channels),
                    rows_of(x, reads_whole_rows ? problem.in_channels : 0)}});
    });
  };
  parallel(plan.threads, [&](Worker worker) {
    const Range tasks = worker.share(plan.tasks());
    for (int64_t task = tasks.begin; task < tasks.end; ++task) sum(worker.index, task);
    if (!plan.keeps_sums) return;
    worker.barrier();
    combine(plan, worker.share(problem.out_channels), resources.workspace, dw);
  });
}

}  // namespace

const WeightGradKernel gathered_weight_grad{workspace, run};

}  // namespace impel::cpu
