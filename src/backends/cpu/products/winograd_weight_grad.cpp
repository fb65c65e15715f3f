// The weight gradient by Winograd's method, as the transpose of the forward convolution. A block of
// squares takes one product for each frequency: [input channels, squares] by [those, dy's
// channels].
#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/squares.h"
#include "backends/cpu/products/tile.h"

namespace impel::cpu {
namespace {

/// The input channels of a patch of the weights. Its output channels are one panel.
constexpr int64_t kMostDepth = 64;

struct Plan {
  Plan(const ConvProblem& problem, int most_threads);

  [[nodiscard]] int64_t panels() const { return ceil_div(squares.results(), width); }
  [[nodiscard]] int64_t depth_blocks() const { return ceil_div(squares.sources(), depth); }
  [[nodiscard]] int64_t patches() const { return panels() * depth_blocks(); }
  [[nodiscard]] int64_t rows(int64_t block) const {
    return std::min(depth, squares.sources() - block * depth);
  }

  [[nodiscard]] int64_t choose_block_squares() const {
    const int64_t square_floats = kFrequencies * (squares.sources() + squares.results());
    // Each block pays for transforming all the filters back.
    const int64_t most = std::max<int64_t>(level2_floats() / 2 / square_floats, 64);
    return even_block(ceil_div(squares.count(), grid.square_parts), most);
  }

  Squares squares;
  int64_t depth = even_block(squares.sources(), kMostDepth, tile_kernels().lanes);
  int64_t width = even_block(squares.results(), tile_kernels().most_columns, tile_kernels().lanes);
  int threads;
  // Partial sums cost about as much to keep and to add up as a filter does to transform.
  SquareGrid grid{squares.count(), panels(), width, 2 * kFilterCost, threads};
  int64_t block_squares = choose_block_squares();
  /// Whether the sums of all patches are kept to the end. If not, each is finished in one go.
  bool keeps_sums = squares.count() > block_squares;
  Spectra windows{block_squares, depth};
  Spectra grads{block_squares, width};
  Spectra products{depth, width};
  int64_t block_panels = even_block(ceil_div(panels(), grid.panel_parts),
                                    level2_floats() * 5 / 8 / products.block_floats());

  WorkspaceLayout layout;
  Slot<float> window_spectra;
  Slot<float> grad_spectra;
  Slot<float> product_spectra;
  Slot<float> sums;
  Slot<float> zeros;
};

Plan::Plan(const ConvProblem& problem, int most_threads)
    : squares(problem, Direction::Forward),
      threads(useful_threads(
          1.0 * kFrequencies * squares.count() * squares.sources() * squares.results(),
          most_threads)) {
  window_spectra = layout.add<float>(windows.offset(depth_blocks()), threads);
  grad_spectra = layout.add<float>(grads.offset(ceil_div(panels(), grid.panel_parts)), threads);
  product_spectra = layout.add<float>(products.offset(block_panels), threads);
  sums = layout.add<float>(depth * kFilterTaps * width,
                           keeps_sums ? grid.square_parts * patches() : threads);
  zeros = layout.add<float>(std::max(squares.sources(), squares.results()), threads);
}

/// Transposes some rows of a patch's sums [depth and taps, width] into the layout of the weights.
void store(const Plan& plan, int64_t patch, Range rows, const float* sums, float* dw) {
  const int64_t column = patch / plan.depth_blocks() * plan.width;
  const int64_t first = patch % plan.depth_blocks() * plan.depth * kFilterTaps;
  copy_matrix(Matrix{sums, {1, plan.width}}.from(0, rows.begin),
              std::min(plan.width, plan.squares.results() - column), rows.size(),
              Rows{dw, plan.squares.sources() * kFilterTaps}.from(column, first + rows.begin));
}

/// One worker's view of the job.
class Summer {
 public:
  Summer(const Plan& plan, const float* x, const float* dy, float* dw, std::byte* workspace,
         int worker)
      : plan_(plan),
        x_(x),
        dy_(dy),
        dw_(dw),
        workspace_(workspace),
        worker_(worker),
        windows_(plan.window_spectra.in(workspace, worker)),
        grads_(plan.grad_spectra.in(workspace, worker)),
        products_(plan.product_spectra.in(workspace, worker)),
        zeros_(plan.zeros.in(workspace, worker)) {
    std::fill_n(plan.zeros.in(workspace, worker), std::max(squares_.sources(), squares_.results()),
                0.0F);
    for (int64_t i = 0; i < plan.depth; ++i) {
      window_rows_[i] = i;
      product_rows_[i] = i * plan.width;
    }
  }

  void sum(int64_t square_part, int64_t panel_part) {
    const Range share = part_of(plan_.panels(), panel_part, plan_.grid.panel_parts);
    const Range all = part_of(squares_.count(), square_part, plan_.grid.square_parts);
    for_blocks(all, plan_.block_squares, [&](Range squares) {
      spread(squares, share);
      for (int64_t block = 0; block < plan_.depth_blocks(); ++block) {
        for_blocks(share, plan_.block_panels, [&](Range panels) {
          multiply(squares.size(), block, panels.begin - share.begin, panels.size());
          gather(square_part, block, panels, squares.begin > all.begin);
        });
      }
    });
  }

 private:
  void spread(Range squares, Range panels) {
    const int64_t column = panels.begin * plan_.width;
    const int64_t columns = std::min(panels.end * plan_.width, squares_.results()) - column;
    // A ragged panel's last vectors are multiplied too, and what was there may be slow to.
    if (columns + tile_kernels().lanes <= panels.size() * plan_.width) {
      std::fill_n(grads_ + plan_.grads.offset(panels.size() - 1), plan_.grads.block_floats(), 0.0F);
    }
    for (int64_t i = 0; i < squares.size(); ++i) {
      spread_square(squares_.pixels(squares.begin + i, dy_ + column, zeros_), columns, plan_.grads,
                    grads_ + i * plan_.width);
    }
    for (int64_t i = 0; i < squares.size(); ++i) {
      spread_window(squares_.window(squares.begin + i, x_, zeros_), squares_.sources(),
                    plan_.windows, windows_ + i * plan_.depth);
    }
  }

  void multiply(int64_t squares, int64_t block, int64_t first_panel, int64_t panels) {
    const Segment segment{.depth = squares};
    const KernelsByHeight<Tile>& kernels = tile_kernels().for_columns(plan_.width);
    const int64_t steps = ceil_div(plan_.rows(block), kernels.most_rows) * squares * panels;
    Ahead ahead;
    Tile tile{.a_rows = window_rows_.data(),
              .a_step = plan_.depth,
              .b_step = plan_.width,
              .c_rows = product_rows_.data(),
              .segments = {&segment, 1},
              .columns = plan_.width,
              .ahead = &ahead};
    for (int64_t frequency = 0; frequency < kFrequencies; ++frequency) {
      tile.a = windows_ + plan_.windows.offset(block, frequency);
      ahead = {tile.a + plan_.windows.frequency_step, squares * plan_.depth, steps};
      for (int64_t i = 0; i < panels; ++i) {
        tile.b = grads_ + plan_.grads.offset(first_panel + i, frequency);
        tile.c = products_ + plan_.products.offset(i, frequency);
        multiply_rows(kernels, plan_.rows(block), tile);
      }
    }
  }

  void gather(int64_t square_part, int64_t block, Range panels, bool accumulate) {
    for (int64_t i = 0; i < panels.size(); ++i) {
      const int64_t patch = (panels.begin + i) * plan_.depth_blocks() + block;
      float* const sums = plan_.sums.in(
          workspace_, plan_.keeps_sums ? square_part * plan_.patches() + patch : worker_);
      gather_filters(products_ + plan_.products.offset(i), plan_.products, plan_.rows(block),
                     accumulate, sums);
      if (!plan_.keeps_sums) store(plan_, patch, {0, plan_.rows(block) * kFilterTaps}, sums, dw_);
    }
  }

  const Plan& plan_;
  const Squares& squares_ = plan_.squares;
  const float* x_;
  const float* dy_;
  float* dw_;
  std::byte* workspace_;
  int worker_;
  float* windows_;
  float* grads_;
  float* products_;
  const float* zeros_;
  std::array<int64_t, kMostDepth> window_rows_{};
  std::array<int64_t, kMostDepth> product_rows_{};
};

/// Adds up the parts, always in the same order.
void combine(const Plan& plan, Range patches, std::byte* workspace, float* dw) {
  for (int64_t patch = patches.begin; patch < patches.end; ++patch) {
    const int64_t rows = plan.rows(patch % plan.depth_blocks()) * kFilterTaps;
    float* const total = plan.sums.in(workspace, patch);
    for (int64_t part = 1; part < plan.grid.square_parts; ++part) {
      add_floats(plan.sums.in(workspace, part * plan.patches() + patch), rows * plan.width, total);
    }
    store(plan, patch, {0, rows}, total, dw);
  }
}

int64_t workspace(const ConvProblem& problem, int threads) {
  return Plan(problem, threads).layout.bytes();
}

void run(const ConvProblem& problem, const float* x, const float* dy, float* dw,
         Resources resources) {
  const Plan plan(problem, resources.threads);
  parallel(plan.threads, [&](Worker worker) {
    Summer summer(plan, x, dy, dw, resources.workspace, worker.index);
    const Range tasks = worker.share(plan.grid.tasks());
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      summer.sum(task / plan.grid.panel_parts, task % plan.grid.panel_parts);
    }
    if (!plan.keeps_sums) return;
    worker.barrier();
    combine(plan, worker.share(plan.patches()), resources.workspace, dw);
  });
}

}  // namespace

const WeightGradKernel winograd_weight_grad{workspace, run};

}  // namespace impel::cpu
