// The forward convolution and its input gradient. Both are products whose rows are result pixels,
// read in place, and whose other operand is the packed weights.
#include <fmt/core.h>

#include <limits>
#include <numeric>
#include <utility>

#include "backends/cpu/products/channels.h"
#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/pack.h"

namespace impel::cpu {
namespace {

/// Whole tiles of either height. A strip also takes the few pixels that would be left over.
constexpr int64_t kStripRows = std::lcm(kTileRows, kMostTileRows);
constexpr int64_t kMostStripRows = kStripRows + kTileRows;

constexpr auto kDenseRows = [] {
  std::array<int64_t, kMostStripRows> offsets{};
  for (int64_t i = 0; i < kMostStripRows; ++i) offsets[i] = i * kMostTileColumns;
  return offsets;
}();

template <class Visit>
void for_strips(int64_t pixels, const Visit& visit) {
  int64_t first = 0;
  for (; pixels - first > kMostStripRows; first += kStripRows)
    visit(Range{first, first + kStripRows});
  visit(Range{first, pixels});
}

struct Plan {
  Plan(const ConvProblem& problem, Direction direction, int most_threads);

  /// Packed weights are [blocks of the depth, panels, `panel_floats`].
  [[nodiscard]] int64_t packed_offset(int64_t panel, int64_t depth) const {
    return (depth / block_depth * channels.panels() + panel) * panel_floats;
  }

  bool packed;
  bool sweeps;
  Windows windows;
  Channels channels;
  int threads;
  int64_t pixel_parts = 1;
  int64_t panel_parts = 1;
  int64_t block_depth;
  int64_t block_panels;
  int64_t block_pixels;
  int64_t panel_floats;
  bool streams;  ///< Whether the source comes from afar and is read in order, so is fetched ahead.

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
  // Fetching one that is packed already takes a third of that.
  const double packing_cost = plan.packed ? 8 : 24;
  // Fetching a pixel's sources from another core costs this fraction of one tap of one panel.
  constexpr double kFetchCost = 0.25;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min<int64_t>(plan.threads, plan.channels.panels());
       ++parts) {
    const int64_t pixel_parts = std::min(plan.threads / parts, plan.windows.pixels());
    const double pixels = ceil_div(plan.windows.pixels(), pixel_parts);
    const double tap_panels = ceil_div(plan.channels.panels(), parts) * plan.windows.taps();
    const double cost = (pixels + packing_cost) * tap_panels + kFetchCost * pixels;
    if (cost < least) {
      least = cost;
      plan.panel_parts = parts;
      plan.pixel_parts = pixel_parts;
    }
  }
}

/// Cuts each thread's part into a few, so that a thread that is ahead can take over some.
void refine_parts(Plan& plan) {
  // In multiply-adds: tens of microseconds, beside which starting a task costs little.
  constexpr double kLeastTask = 3 << 20;
  constexpr double kMostCuts = 8;
  // Finishing an element, and a step that loads its own operand, cost so many.
  constexpr int64_t kFinishCost = 32;
  constexpr int64_t kDepthwiseCost = 3;
  // An epilogue's sweep is slow on narrower rows.
  constexpr int64_t kLeastColumns = 128;
  if (plan.threads == 1) return;
  const int64_t width = plan.channels.panels() * plan.channels.panel_width();
  const int64_t steps = plan.channels.depth() * plan.windows.taps();
  const int64_t cost = steps * (plan.channels.is_depthwise() ? kDepthwiseCost : 1) + kFinishCost;
  const double work = 1.0 * width * cost * plan.windows.pixels() / plan.threads;
  const auto most_cuts = static_cast<int64_t>(std::clamp<double>(work / kLeastTask, 1, kMostCuts));
  if (plan.panel_parts > 1) {
    const int64_t most = plan.sweeps ? width / kLeastColumns : plan.channels.panels();
    plan.panel_parts = std::clamp(most, plan.panel_parts, plan.panel_parts * most_cuts);
    return;
  }
  // Each cut fetches the weights again, or packs them, unless they are all one block.
  const int64_t least_pixels = width * steps <= level2_floats() / 2 ? 48 : plan.packed ? 192 : 768;
  const int64_t pixels = plan.windows.pixels() / plan.pixel_parts;
  plan.pixel_parts *= std::clamp<int64_t>(pixels / least_pixels, 1, most_cuts);
}

Plan::Plan(const ConvProblem& problem, Direction direction, int most_threads)
    : packed(problem.packed),
      sweeps(problem.sweeps),
      windows(problem, direction),
      channels(problem, direction, windows.taps()) {
  const int64_t row_floats = windows.taps() * channels.panel_width();
  threads = useful_threads(
      1.0 * windows.pixels() * channels.panels() * channels.depth() * row_floats, most_threads);
  choose_parts(*this);
  refine_parts(*this);

  // The packed weights fill half of the second-level cache, and a block's pixels a quarter.
  // If they come from memory, that half holds the next block too.
  const int64_t block_floats = level2_floats() / (packed ? 4 : 2);
  // So many steps of integers cannot overflow a tile's sums.
  constexpr int64_t kMostSteps = 1 << 14;
  const int64_t most_steps = std::min(block_floats / channels.panel_width(), kMostSteps);
  block_depth = even_block(channels.depth(), most_steps / windows.taps());
  panel_floats = block_depth * row_floats;
  block_panels = even_block(ceil_div(channels.panels(), panel_parts), block_floats / panel_floats);
  const int64_t pixel_floats = block_panels * channels.panel_width() + block_depth;
  // With fewer pixels the edges make low tiles; with more the tables outgrow the first level.
  block_pixels = std::clamp<int64_t>(level2_floats() / 4 / pixel_floats, 64, 1024);

  const int64_t source_floats = windows.pixels() * channels.sources();
  streams = windows.taps() == 1 && windows.width().source_step == 1 && problem.groups == 1 &&
            block_depth == channels.depth() && source_floats > threads * level2_floats();

  runs = layout.add<Run>(windows.most_runs());
  weights = layout.add<float>(packed ? 0 : block_panels * panel_floats, threads);
  source_rows = layout.add<int64_t>(block_pixels, threads);
  result_rows = layout.add<int64_t>(block_pixels, threads);
  segments = layout.add<Segment>(windows.taps(), threads);
}

/// Writes [panels, taps, depth, panel width], with `panel_floats` for each panel.
void pack(const Plan& plan, const float* weights, Range panels, Range depth, float* to) {
  const int64_t taps = plan.windows.taps();
  const int64_t width = plan.channels.panel_width();
  for (int64_t i = panels.begin; i < panels.end; ++i, to += plan.panel_floats) {
    const Panel panel = plan.channels.panel(i);
    const int64_t columns = panel.columns.size();
    const Matrix first_tap =
        Matrix{weights + panel.weight, plan.channels.weight_strides()}.from(depth.begin, 0);
    if (taps == 1) {
      pack_panels(first_tap, depth.size(), columns, width, to);
      continue;
    }
    if (columns < width) std::fill_n(to, taps * depth.size() * width, 0.0F);
    for (int64_t k = 0; k < depth.size(); ++k) {
      const Matrix by_tap{first_tap.at(k, 0), {1, first_tap.strides.column}};
      copy_matrix(by_tap, taps, columns, {to + k * width, depth.size() * width});
    }
  }
}

/// One worker's view of the job.
class Convolver {
 public:
  Convolver(const Plan& plan, const ConvOperands& operands, std::byte* workspace, int worker)
      : plan_(plan),
        operands_(operands),
        worker_(worker),
        scratch_(plan.weights.in(workspace, worker)),
        source_rows_(plan.source_rows.in(workspace, worker)),
        result_rows_(plan.result_rows.in(workspace, worker)),
        segments_(plan.segments.in(workspace, worker)) {}

  void compute(int64_t pixel_part, int64_t panel_part) {
    const Range share = part_of(channels_.panels(), panel_part, plan_.panel_parts);
    // The epilogue waits for all of them, since it is slow on short rows.
    const Range columns{channels_.panel(share.begin).columns.begin,
                        channels_.panel(share.end - 1).columns.end};
    for_blocks(share, plan_.block_panels, [&](Range panels) {
      for_blocks({0, channels_.depth()}, plan_.block_depth, [&](Range depth) {
        supply(panels, depth);
        const bool is_last = panels.end == share.end && depth.end == channels_.depth();
        windows_.for_pixel_blocks(
            pixel_part, plan_.pixel_parts, plan_.block_pixels, [&](const PixelBlock& block) {
              windows_.for_regions(block,
                                   [&](const Region& each) { multiply(each, panels, depth); });
              if (is_last && sweeps()) operands_.epilogue(worker_, block.pixels, columns);
            });
      });
    });
  }

 private:
  [[nodiscard]] bool sweeps() const {
    return operands_.epilogue && operands_.ending == nullptr && operands_.requantization == nullptr;
  }

  void supply(Range panels, Range depth) {
    if (!plan_.packed) {
      const std::array block{panels.begin, panels.end, depth.begin};
      if (std::exchange(in_scratch_, block) != block)
        pack(plan_, operands_.weights, panels, depth, scratch_);
      return;
    }
    weights_ = operands_.weights + plan_.packed_offset(panels.begin, depth.begin);
    // They come from memory, so the next block is fetched while this one is used.
    const int64_t next = depth.end < channels_.depth()
                             ? plan_.packed_offset(panels.begin, depth.end)
                             : plan_.packed_offset(panels.end, 0);
    const int64_t strips = ceil_div(windows_.pixels(), plan_.pixel_parts * kTileRows);
    ahead_ = {operands_.weights + next, plan_.panel_floats,
              strips * windows_.taps() * depth.size()};
  }

  void multiply(const Region& region, Range panels, Range depth) {
    Tile tile{.a_step = 1,
              .b_step = channels_.panel_width(),
              .segments = list_taps(region, depth.size()),
              .accumulate = depth.begin > 0,
              .ahead = plan_.packed ? &ahead_ : nullptr};
    const bool is_last = depth.end == channels_.depth();
    if (is_last) {
      tile.ending = operands_.ending;
      tile.companions = operands_.companions;
    }
    const int64_t pixels = list_pixels(region);
    // A few whole tiles meet all panels in turn, so that pixels are read and written in order.
    for_strips(pixels, [&](Range rows) {
      tile.a_rows = source_rows_ + rows.begin;
      tile.c_rows = result_rows_ + rows.begin;
      if (plan_.streams) {
        const int64_t floats = rows.size() * channels_.sources();
        const int64_t steps = ceil_div(rows.size(), kMostTileRows) * panels.size() * depth.size();
        ahead_ = {operands_.source + source_rows_[rows.begin] + floats, floats, steps};
        tile.ahead = &ahead_;
      }
      for (int64_t i = 0; i < panels.size(); ++i) {
        const Panel panel = channels_.panel(panels.begin + i);
        tile.a = operands_.source + panel.source + depth.begin;
        tile.b = weights_ + i * plan_.panel_floats;
        tile.c = operands_.result + panel.columns.begin;
        tile.columns = panel.columns.size();
        tile.first_column = panel.columns.begin;
        const Strip strip{tile.c_rows, rows.size(), panel.columns};
        if (is_last && operands_.requantization != nullptr) {
          multiply_into_bytes(channels_.kernels(panel), strip, tile);
          continue;
        }
        multiply_rows(channels_.kernels(panel), rows.size(), tile);
        if (tile.ending != nullptr && tile.ending->activation != Activation::None) {
          activate(tile.ending->activation, operands_.result, strip);
        }
      }
    });
  }

  /// Sums that are made in one go never leave the first-level cache.
  void multiply_into_bytes(const KernelsByHeight<Tile>& kernels, const Strip& strip, Tile tile) {
    const Requantization& how = *operands_.requantization;
    for (int64_t i = 0; i < strip.height; ++i) {
      __builtin_prefetch(how.result + strip.rows[i] + strip.columns.begin, 1);
      if (how.addend != nullptr)
        __builtin_prefetch(how.addend + strip.rows[i] + strip.columns.begin);
    }
    alignas(kLineBytes) std::array<float, kMostStripRows * kMostTileColumns> sums;
    if (!tile.accumulate) {
      tile.c = sums.data();
      tile.c_rows = kDenseRows.data();
    }
    multiply_rows(kernels, strip.height, tile);
    requantize(how, tile.c, tile.c_rows, strip);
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
  const ConvOperands& operands_;
  int worker_;
  float* scratch_;
  const float* weights_ = scratch_;  // Of the present block.
  std::array<int64_t, 3> in_scratch_{};
  Ahead ahead_;
  int64_t* source_rows_;
  int64_t* result_rows_;
  Segment* segments_;
};

int64_t workspace(const ConvProblem& problem, Direction direction, int threads) {
  return Plan(problem, direction, threads).layout.bytes();
}

Packing packing(const ConvProblem& problem, Direction direction) {
  const Plan plan(problem, direction, 1);
  const int64_t depth_blocks = ceil_div(plan.channels.depth(), plan.block_depth);
  return {fmt::format("panels {} by {}", plan.block_depth, plan.channels.panel_width()),
          plan.channels.panels() * depth_blocks * plan.panel_floats,
          [plan](const void* weights, float* to, int threads) {
            parallel(threads, [&](Worker worker) {
              const Range panels = worker.share(plan.channels.panels());
              for_blocks({0, plan.channels.depth()}, plan.block_depth, [&](Range depth) {
                pack(plan, static_cast<const float*>(weights), panels, depth,
                     to + plan.packed_offset(panels.begin, depth.begin));
              });
            });
          }};
}

void run(const ConvProblem& problem, Direction direction, const ConvOperands& operands,
         Resources resources) {
  Plan plan(problem, direction, resources.threads);
  plan.windows.find_runs(plan.runs.in(resources.workspace));
  parallel(plan.threads, [&](Worker worker) {
    Convolver convolver(plan, operands, resources.workspace, worker.index);
    worker.for_tasks(plan.pixel_parts * plan.panel_parts, [&](int64_t task) {
      convolver.compute(task / plan.panel_parts, task % plan.panel_parts);
    });
  });
}

}  // namespace

const ConvKernel direct_conv{workspace, packing, run};

}  // namespace impel::cpu
