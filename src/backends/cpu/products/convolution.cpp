// The forward convolution and its input gradient. Both are products whose rows are result pixels,
// read in place, and whose other operand is the packed weights.
#include "backends/cpu/products/convolution.h"

#include <limits>
#include <numeric>

#include "backends/cpu/products/channels.h"
#include "backends/cpu/products/pack.h"

namespace impel::cpu {
namespace {

struct Plan {
  Plan(const ConvProblem& problem, Direction direction, int most_threads);

  Windows windows;
  Channels channels;
  int threads;
  int64_t pixel_parts = 1;
  int64_t panel_parts = 1;
  int64_t block_depth;
  int64_t block_panels;
  int64_t block_pixels;
  int64_t panel_floats;

  WorkspaceLayout layout;
  Slot<Run> runs;
  Slot<float> weights;
  Slot<int64_t> source_rows;
  Slot<int64_t> result_rows;
  Slot<Segment> segments;
};

/// Shares out pixels or panels, whichever lets the busiest thread finish first.
void choose_parts(Plan& plan) {
  // Packing a panel takes as long as multiplying it with this many pixels.
  constexpr double kPackingCost = 24;
  // Fetching a pixel's sources from another core costs this fraction of one tap of one panel.
  constexpr double kFetchCost = 0.25;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min<int64_t>(plan.threads, plan.channels.panels());
       ++parts) {
    const int64_t pixel_parts = std::min(plan.threads / parts, plan.windows.pixels());
    const double pixels = ceil_div(plan.windows.pixels(), pixel_parts);
    const double tap_panels = ceil_div(plan.channels.panels(), parts) * plan.windows.taps();
    const double cost = (pixels + kPackingCost) * tap_panels + kFetchCost * pixels;
    if (cost < least) {
      least = cost;
      plan.panel_parts = parts;
      plan.pixel_parts = pixel_parts;
    }
  }
}

Plan::Plan(const ConvProblem& problem, Direction direction, int most_threads)
    : windows(problem, direction), channels(problem, direction, windows.taps()) {
  const int64_t row_floats = windows.taps() * channels.panel_width();
  threads = useful_threads(
      1.0 * windows.pixels() * channels.panels() * channels.depth() * row_floats, most_threads);
  choose_parts(*this);

  // The packed weights fill half of the second-level cache, and a block's pixels a quarter.
  block_depth = even_block(channels.depth(), level2_floats() / 2 / row_floats);
  panel_floats = block_depth * row_floats;
  block_panels =
      even_block(ceil_div(channels.panels(), panel_parts), level2_floats() / 2 / panel_floats);
  const int64_t pixel_floats = block_panels * channels.panel_width() + block_depth;
  // With fewer pixels the edges make low tiles; with more the tables outgrow the first level.
  block_pixels = std::clamp<int64_t>(level2_floats() / 4 / pixel_floats, 64, 1024);

  runs = layout.add<Run>(windows.most_runs());
  weights = layout.add<float>(block_panels * panel_floats, threads);
  source_rows = layout.add<int64_t>(block_pixels, threads);
  result_rows = layout.add<int64_t>(block_pixels, threads);
  segments = layout.add<Segment>(windows.taps(), threads);
}

struct Operands {
  const float* source;
  const float* weights;
  float* result;
  Epilogue epilogue;
};

/// One worker's view of the job.
class Convolver {
 public:
  Convolver(const Plan& plan, const Operands& operands, std::byte* workspace, int worker)
      : plan_(plan),
        operands_(operands),
        worker_(worker),
        packed_(plan.weights.in(workspace, worker)),
        source_rows_(plan.source_rows.in(workspace, worker)),
        result_rows_(plan.result_rows.in(workspace, worker)),
        segments_(plan.segments.in(workspace, worker)) {}

  void compute(int64_t pixel_part, int64_t panel_part) {
    const Range share = part_of(channels_.panels(), panel_part, plan_.panel_parts);
    for_blocks(share, plan_.block_panels, [&](Range panels) {
      for_blocks({0, channels_.depth()}, plan_.block_depth, [&](Range depth) {
        for (int64_t i = 0; i < panels.size(); ++i) {
          pack(channels_.panel(panels.begin + i), depth, packed_ + i * plan_.panel_floats);
        }
        windows_.for_pixel_blocks(pixel_part, plan_.pixel_parts, plan_.block_pixels,
                                  [&](const PixelBlock& block) { compute(block, panels, depth); });
      });
    });
  }

 private:
  /// Writes [taps, depth, panel width].
  void pack(const Panel& panel, Range depth, float* to) const {
    const int64_t taps = windows_.taps();
    const int64_t width = channels_.panel_width();
    const int64_t columns = panel.columns.size();
    const Matrix first_tap =
        Matrix{operands_.weights + panel.weight, channels_.weight_strides()}.from(depth.begin, 0);
    if (taps == 1) return pack_panels(first_tap, depth.size(), columns, width, to);
    if (columns < width) std::fill_n(to, taps * depth.size() * width, 0.0F);
    for (int64_t k = 0; k < depth.size(); ++k) {
      const Matrix by_tap{first_tap.at(k, 0), {1, first_tap.strides.column}};
      copy_matrix(by_tap, taps, columns, {to + k * width, depth.size() * width});
    }
  }

  void compute(const PixelBlock& block, Range panels, Range depth) {
    windows_.for_regions(block, [&](const Region& region) { multiply(region, panels, depth); });
    if (operands_.epilogue && depth.end == channels_.depth()) {
      const Range columns{channels_.panel(panels.begin).columns.begin,
                          channels_.panel(panels.end - 1).columns.end};
      operands_.epilogue(worker_, block.pixels, columns);
    }
  }

  void multiply(const Region& region, Range panels, Range depth) {
    Tile tile{.a_step = 1,
              .b_step = channels_.panel_width(),
              .segments = list_taps(region, depth.size()),
              .accumulate = depth.begin > 0};
    const int64_t pixels = list_pixels(region);
    // A few whole tiles meet all panels in turn, so that pixels are read and written in order.
    const int64_t strip = panels.size() == 1 ? pixels : std::lcm(kTileRows, kMostTileRows);
    for_blocks({0, pixels}, strip, [&](Range rows) {
      tile.a_rows = source_rows_ + rows.begin;
      tile.c_rows = result_rows_ + rows.begin;
      for (int64_t i = 0; i < panels.size(); ++i) {
        const Panel panel = channels_.panel(panels.begin + i);
        tile.a = operands_.source + panel.source + depth.begin;
        tile.b = packed_ + i * plan_.panel_floats;
        tile.c = operands_.result + panel.columns.begin;
        tile.columns = panel.columns.size();
        multiply_rows(channels_.kernels(panel), rows.size(), tile);
      }
    });
  }

  int64_t list_pixels(const Region& region) {
    const int64_t line_pixels = region.back().count;
    const int64_t source_step = windows_.width().source_step * channels_.sources();
    const int64_t result_step = windows_.width().result_step * channels_.results();
    int64_t count = 0;
    windows_.for_lines(region, [&](int64_t result, int64_t source) {
      source *= channels_.sources();
      result *= channels_.results();
      for (int64_t i = 0; i < line_pixels; ++i, ++count) {
        source_rows_[count] = source + i * source_step;
        result_rows_[count] = result + i * result_step;
      }
    });
    return count;
  }

  /// Taps that follow each other in both operands share a segment, which matters for few channels.
  std::span<const Segment> list_taps(const Region& region, int64_t depth) {
    const int64_t width = channels_.panel_width();
    Segment* end = segments_;
    windows_.for_taps(region, [&](int64_t tap, int64_t distance) {
      const Segment next{distance * channels_.sources(), tap * depth * width, depth};
      if (end != segments_ && next.a == end[-1].a + end[-1].depth &&
          next.b == end[-1].b + end[-1].depth * width) {
        end[-1].depth += depth;
      } else {
        *end++ = next;
      }
    });
    return {segments_, end};
  }

  const Plan& plan_;
  const Windows& windows_ = plan_.windows;
  const Channels& channels_ = plan_.channels;
  const Operands& operands_;
  int worker_;
  float* packed_;
  int64_t* source_rows_;
  int64_t* result_rows_;
  Segment* segments_;
};

void convolve(const ConvProblem& problem, Direction direction, const Operands& operands,
              Resources resources) {
  Plan plan(problem, direction, resources.threads);
  plan.windows.find_runs(plan.runs.in(resources.workspace));
  parallel(plan.threads, [&](Worker worker) {
    Convolver convolver(plan, operands, resources.workspace, worker.index);
    const Range tasks = worker.share(plan.pixel_parts * plan.panel_parts);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      convolver.compute(task / plan.panel_parts, task % plan.panel_parts);
    }
  });
}

}  // namespace

int64_t conv_forward_workspace(const ConvProblem& problem, int threads) {
  return Plan(problem, Direction::Forward, threads).layout.bytes();
}

int64_t conv_input_grad_workspace(const ConvProblem& problem, int threads) {
  return Plan(problem, Direction::Backward, threads).layout.bytes();
}

void conv_forward(const ConvProblem& problem, const float* x, const float* w, float* y,
                  Epilogue epilogue, Resources resources) {
  convolve(problem, Direction::Forward, {x, w, y, epilogue}, resources);
}

void conv_input_grad(const ConvProblem& problem, const float* dy, const float* w, float* dx,
                     Epilogue epilogue, Resources resources) {
  convolve(problem, Direction::Backward, {dy, w, dx, epilogue}, resources);
}

}  // namespace impel::cpu
