// The weight gradient of a convolution: a product that sums over pixels. Its rows are pairs of an
// input channel and a tap, read from x in place, and its columns are the channels of dy.
#include "backends/cpu/products/channels.h"
#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/pack.h"

namespace impel::cpu {
namespace {

/// The weights of one panel and some input channels, which one worker sums at a time.
struct Patch {
  Panel panel;
  Range depth;
};

struct Plan {
  Plan(const ConvProblem& problem, int most_threads);

  [[nodiscard]] int64_t depth_blocks() const { return ceil_div(channels.depth(), block_depth); }
  [[nodiscard]] int64_t patches() const { return channels.panels() * depth_blocks(); }
  [[nodiscard]] Patch patch(int64_t index) const {
    const int64_t first = index % depth_blocks() * block_depth;
    return {channels.panel(index / depth_blocks()),
            {first, std::min(first + block_depth, channels.depth())}};
  }
  [[nodiscard]] int64_t rows(const Patch& patch) const {
    return patch.depth.size() * windows.taps();
  }

  Windows windows;
  Channels channels;
  int threads;
  /// With one, a worker stores each patch as it finishes. With more, all partial sums are kept.
  int64_t pixel_parts;
  int64_t block_depth;
  int64_t block_pixels;
  bool packs_dy;

  WorkspaceLayout layout;
  Slot<Run> runs;
  Slot<float> sums;
  Slot<float> packed_dy;
  Slot<int64_t> x_rows;
  Slot<int64_t> sum_rows;
  Slot<Segment> segments;
};

/// The number of parts with which the busiest thread finishes first.
int64_t choose_pixel_parts(const Plan& plan) {
  // Keeping a partial sum and adding it to the others costs as much as summing this many pixels.
  constexpr double kPartialSumCost = 48;
  // A thread that keeps to its own pixels finds them in its own cache, and gains about this much.
  constexpr double kLocalityGain = 0.03;
  const double pixels = plan.windows.pixels();
  int64_t best = 1;
  double least = ceil_div(plan.patches(), plan.threads) * pixels;
  for (int64_t parts = 2; parts <= std::min<int64_t>(plan.threads, pixels); ++parts) {
    const double turns = ceil_div(plan.patches() * parts, plan.threads);
    const double cost = turns * (pixels / parts * (1 - kLocalityGain) + kPartialSumCost);
    if (cost < least) {
      least = cost;
      best = parts;
    }
  }
  return best;
}

Plan::Plan(const ConvProblem& problem, int most_threads)
    : windows(problem, Direction::Forward), channels(problem, Direction::Forward, windows.taps()) {
  const int64_t width = channels.panel_width();
  const int64_t row_floats = windows.taps() * width;
  threads = useful_threads(
      1.0 * windows.pixels() * channels.panels() * channels.depth() * row_floats, most_threads);
  // The sums fill a quarter of the second-level cache, and a block's pixels half.
  block_depth = even_block(channels.depth(), level2_floats() / 4 / row_floats, kLineFloats);
  block_depth = std::min(block_depth, channels.depth());
  block_pixels = std::clamp<int64_t>(level2_floats() / 2 / (width + block_depth), 64, 1024);
  pixel_parts = choose_pixel_parts(*this);
  packs_dy = channels.results() != width || channels.panels() > 1;

  runs = layout.add<Run>(windows.most_runs());
  sums = layout.add<float>(block_depth * row_floats,
                           pixel_parts == 1 ? threads : pixel_parts * patches());
  packed_dy = layout.add<float>(packs_dy ? block_pixels * width : 0, threads);
  x_rows = layout.add<int64_t>(block_depth * windows.taps(), threads);
  sum_rows = layout.add<int64_t>(block_depth * windows.taps(), threads);
  segments = layout.add<Segment>(block_pixels, threads);
}

/// One worker's view of the job.
class Summer {
 public:
  Summer(const Plan& plan, const float* x, const float* dy, std::byte* workspace, int worker)
      : plan_(plan),
        x_(x),
        dy_{dy, {plan.channels.results(), 1}},
        packed_dy_(plan.packed_dy.in(workspace, worker)),
        x_rows_(plan.x_rows.in(workspace, worker)),
        sum_rows_(plan.sum_rows.in(workspace, worker)),
        segments_(plan.segments.in(workspace, worker)) {}

  /// Writes `sums` [depth, taps, panel width].
  void sum(const Patch& patch, int64_t pixel_part, float* sums) {
    std::fill_n(sums, plan_.rows(patch) * width_, 0.0F);
    windows_.for_pixel_blocks(pixel_part, plan_.pixel_parts, plan_.block_pixels,
                              [&](const PixelBlock& block) { add(block, patch, sums); });
  }

 private:
  void add(const PixelBlock& block, const Patch& patch, float* sums) {
    const Range columns = patch.panel.columns;
    const Matrix dy = dy_.from(block.pixels.begin, columns.begin);
    if (plan_.packs_dy) pack_panels(dy, block.pixels.size(), columns.size(), width_, packed_dy_);
    Tile tile{.a = x_ + patch.panel.source + patch.depth.begin,
              .a_rows = x_rows_,
              .a_step = windows_.width().source_step * channels_.sources(),
              .b = plan_.packs_dy ? packed_dy_ : dy.data,
              .b_step = width_,
              .c = sums,
              .c_rows = sum_rows_,
              .columns = columns.size(),
              .accumulate = true};
    windows_.for_regions(block, [&](const Region& region) {
      tile.segments = list_lines(region, block.pixels.begin);
      multiply_rows(channels_.kernels(patch.panel), list_rows(region, patch.depth.size()), tile);
    });
  }

  /// Channels vary fastest, so that a tile's rows share a cache line of x.
  int64_t list_rows(const Region& region, int64_t depth) {
    const int64_t channel_floats = windows_.taps() * width_;
    int64_t count = 0;
    windows_.for_taps(region, [&](int64_t tap, int64_t distance) {
      distance *= channels_.sources();
      tap *= width_;
      for (int64_t channel = 0; channel < depth; ++channel, ++count) {
        x_rows_[count] = distance + channel;
        sum_rows_[count] = tap + channel * channel_floats;
      }
    });
    return count;
  }

  std::span<const Segment> list_lines(const Region& region, int64_t first_pixel) {
    Segment* end = segments_;
    windows_.for_lines(region, [&](int64_t result, int64_t source) {
      *end++ = {source * channels_.sources(), (result - first_pixel) * width_, region.back().count};
    });
    return {segments_, end};
  }

  const Plan& plan_;
  const Windows& windows_ = plan_.windows;
  const Channels& channels_ = plan_.channels;
  const int64_t width_ = channels_.panel_width();
  const float* x_;
  Matrix dy_;
  float* packed_dy_;
  int64_t* x_rows_;
  int64_t* sum_rows_;
  Segment* segments_;
};

/// Transposes some rows of a patch's sums into the layout of the weights.
void store(const Plan& plan, const Patch& patch, Range rows, const float* sums, float* dw) {
  const Matrix from{sums, {1, plan.channels.panel_width()}};
  const Rows to{dw + patch.panel.weight + patch.depth.begin * plan.windows.taps(),
                plan.channels.weight_strides().column};
  copy_matrix(from.from(0, rows.begin), patch.panel.columns.size(), rows.size(),
              to.from(0, rows.begin));
}

/// Adds up the pixel parts, always in the same order. Each worker takes some rows of every patch.
void combine(const Plan& plan, Worker worker, std::byte* workspace, float* dw) {
  const int64_t width = plan.channels.panel_width();
  for (int64_t index = 0; index < plan.patches(); ++index) {
    const Patch patch = plan.patch(index);
    const Range rows = worker.share(plan.rows(patch));
    float* const total = plan.sums.in(workspace, index);
    for (int64_t part = 1; part < plan.pixel_parts; ++part) {
      const float* partial = plan.sums.in(workspace, part * plan.patches() + index);
      add_floats(partial + rows.begin * width, rows.size() * width, total + rows.begin * width);
    }
    store(plan, patch, rows, total, dw);
  }
}

int64_t workspace(const ConvProblem& problem, int threads) {
  return Plan(problem, threads).layout.bytes();
}

void run(const ConvProblem& problem, const float* x, const float* dy, float* dw,
         Resources resources) {
  Plan plan(problem, resources.threads);
  plan.windows.find_runs(plan.runs.in(resources.workspace));
  const bool keeps_parts = plan.pixel_parts > 1;
  parallel(plan.threads, [&](Worker worker) {
    Summer summer(plan, x, dy, resources.workspace, worker.index);
    const Range tasks = worker.share(plan.pixel_parts * plan.patches());
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Patch patch = plan.patch(task % plan.patches());
      float* const sums = plan.sums.in(resources.workspace, keeps_parts ? task : worker.index);
      summer.sum(patch, task / plan.patches(), sums);
      if (!keeps_parts) store(plan, patch, {0, plan.rows(patch)}, sums, dw);
    }
    if (!keeps_parts) return;
    worker.barrier();
    combine(plan, worker, resources.workspace, dw);
  });
}

}  // namespace

const WeightGradKernel direct_weight_grad{workspace, run};

}  // namespace impel::cpu
