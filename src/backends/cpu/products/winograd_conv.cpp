// The forward convolution and its input gradient by Winograd's method. A block of squares takes one
// matrix product for each frequency: [squares, source channels] by [those, result channels].
#include <fmt/core.h>

#include "backends/cpu/products/conv_methods.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/squares.h"
#include "backends/cpu/products/tile.h"

namespace impel::cpu {
namespace {

/// The filters' spectra, in patches of one panel of result channels by one block of sources.
struct Filters {
  Filters(const Squares& squares, Direction of_direction, int64_t most_depth)
      : direction(of_direction),
        sources(squares.sources()),
        results(squares.results()),
        depth(even_block(sources, most_depth, tile_kernels().lanes)),
        layout(depth, even_block(results, tile_kernels().most_columns, tile_kernels().lanes)) {}

  [[nodiscard]] int64_t panels() const { return ceil_div(results, layout.width); }
  [[nodiscard]] int64_t depth_blocks() const { return ceil_div(sources, depth); }
  [[nodiscard]] int64_t patches() const { return panels() * depth_blocks(); }
  [[nodiscard]] int64_t floats() const { return layout.offset(patches()); }
  [[nodiscard]] int64_t tap_floats() const { return kFewRows * kFilterTaps * layout.width; }

  /// Patches are numbered panel by panel. `taps` is scratch.
  void transform(const float* weights, int64_t patch, float* taps, float* to) const {
    const int64_t width = layout.width;
    const int64_t column = patch / depth_blocks() * width;
    const int64_t columns = std::min(width, results - column);
    const int64_t first = patch % depth_blocks() * depth;
    if (columns < width) std::fill_n(taps, tap_floats(), 0.0F);
    for_blocks({first, std::min(first + depth, sources)}, kFewRows, [&](Range rows) {
      if (direction == Direction::Forward) {
        const Matrix all{weights, {1, sources * kFilterTaps}};
        copy_matrix(all.from(rows.begin * kFilterTaps, column), rows.size() * kFilterTaps, columns,
                    {taps, width});
      } else {
        for (int64_t i = 0; i < rows.size(); ++i) {
          const Matrix all{weights + (rows.begin + i) * results * kFilterTaps, {1, kFilterTaps}};
          copy_matrix(all.from(0, column), kFilterTaps, columns,
                      {taps + i * kFilterTaps * width, width});
        }
      }
      spread_filters(taps, direction == Direction::Backward, rows.size(), layout,
                     to + (rows.begin - first) * width);
    });
  }

  /// So many are transposed at a time, and stay in the first-level cache.
  static constexpr int64_t kFewRows = 16;

  Direction direction;
  int64_t sources;
  int64_t results;
  int64_t depth;
  Spectra layout;
};

/// Deep enough to hide the start and the end of a tile. Longer sums would also round worse.
constexpr int64_t kMostDepth = 128;

/// In a block for which the filters are transformed anew.
constexpr int64_t kMostSquares = 128;

/// When the filters are transformed.
enum class Supply : uint8_t {
  Packed,  ///< Before the call.
  Shared,  ///< All at its start.
  Fresh,   ///< A patch at a time, just before it is used, since all would not stay in the cache.
};

Supply choose_supply(const ConvProblem& problem, const Squares& squares) {
  if (problem.packed) return Supply::Packed;
  const int64_t floats = kFrequencies * squares.sources() * squares.results();
  const bool stay = floats <= 8 * level2_floats();
  return stay && squares.count() > kMostSquares / 2 ? Supply::Shared : Supply::Fresh;
}

struct Plan {
  Plan(const ConvProblem& problem, Direction direction, int most_threads);

  [[nodiscard]] int64_t choose_block_squares() const {
    const int64_t square_floats = kFrequencies * (squares.sources() + filters.layout.width);
    // All filters are read, or transformed, once for each block.
    const int64_t most =
        supply == Supply::Fresh
            ? kMostSquares
            : std::max<int64_t>(level2_floats() / 3 / square_floats, 4 * kTileRows);
    return even_block(ceil_div(squares.count(), grid.square_parts), most, kTileRows);
  }

  [[nodiscard]] int64_t blocks_in_part() const {
    return ceil_div(ceil_div(squares.count(), grid.square_parts), block_squares);
  }

  Squares squares;
  Supply supply;
  Filters filters;
  int threads;
  SquareGrid grid;
  int64_t block_squares = choose_block_squares();
  int64_t block_panels = 1;
  Spectra windows{block_squares, filters.depth};
  Spectra sums{block_squares, filters.layout.width};

  WorkspaceLayout layout;
  Slot<float> filter_spectra;
  Slot<float> window_spectra;
  Slot<float> sum_spectra;
  Slot<float> taps;
  Slot<float> zeros;
  Slot<float> discarded;
  Slot<int64_t> rows;
};

Plan::Plan(const ConvProblem& problem, Direction direction, int most_threads)
    : squares(problem, direction),
      supply(choose_supply(problem, squares)),
      filters(squares, direction, supply == Supply::Fresh ? kMostDepth / 2 : kMostDepth),
      threads(useful_threads(1.0 * squares.count() * filters.floats(), most_threads)),
      grid(squares.count(), filters.panels(), filters.layout.width,
           supply == Supply::Shared ? 1 : kFilterCost, threads) {
  const bool fresh = supply == Supply::Fresh;
  const int64_t panel_floats = sums.block_floats() + (fresh ? filters.layout.block_floats() : 0);
  block_panels = even_block(ceil_div(filters.panels(), grid.panel_parts),
                            level2_floats() * 3 / 8 / panel_floats);
  if (fresh) filter_spectra = layout.add<float>(filters.layout.offset(block_panels), threads);
  if (supply == Supply::Shared) filter_spectra = layout.add<float>(filters.floats());
  window_spectra = layout.add<float>(windows.offset(filters.depth_blocks()), threads);
  sum_spectra = layout.add<float>(sums.offset(block_panels), threads);
  taps = layout.add<float>(filters.tap_floats(), threads);
  zeros = layout.add<float>(squares.sources(), threads);
  discarded = layout.add<float>(squares.results(), threads);
  rows = layout.add<int64_t>(2 * block_squares, threads);
}

/// One worker's view of the job.
class Convolver {
 public:
  Convolver(const Plan& plan, const ConvOperands& operands, std::byte* workspace, int worker)
      : plan_(plan),
        operands_(operands),
        worker_(worker),
        filter_spectra_(
            plan.filter_spectra.in(workspace, plan.supply == Supply::Fresh ? worker : 0)),
        windows_(plan.window_spectra.in(workspace, worker)),
        sums_(plan.sum_spectra.in(workspace, worker)),
        taps_(plan.taps.in(workspace, worker)),
        zeros_(plan.zeros.in(workspace, worker)),
        discarded_(plan.discarded.in(workspace, worker)),
        rows_(plan.rows.in(workspace, worker)) {
    std::fill_n(zeros_, squares_.sources(), 0.0F);
    for (int64_t i = 0; i < plan.block_squares; ++i) {
      rows_[i] = i * plan.windows.width;
      rows_[plan.block_squares + i] = i * plan.sums.width;
    }
  }

  void share_filters(Range patches) {
    for (int64_t patch = patches.begin; patch < patches.end; ++patch) {
      filters_.transform(operands_.weights, patch, taps_,
                         filter_spectra_ + filters_.layout.offset(patch));
    }
  }

  void compute(int64_t task) {
    const int64_t part = task / plan_.blocks_in_part();
    const Range all =
        part_of(squares_.count(), part / plan_.grid.panel_parts, plan_.grid.square_parts);
    const int64_t first = all.begin + task % plan_.blocks_in_part() * plan_.block_squares;
    if (first >= all.end) return;
    compute({first, std::min(first + plan_.block_squares, all.end)},
            part_of(filters_.panels(), part % plan_.grid.panel_parts, plan_.grid.panel_parts));
  }

 private:
  [[nodiscard]] Range columns_of(Range panels) const {
    const int64_t width = plan_.sums.width;
    return {panels.begin * width, std::min(panels.end * width, squares_.results())};
  }

  void compute(Range squares, Range share) {
    for (int64_t i = 0; i < squares.size(); ++i) {
      spread_window(squares_.window(squares.begin + i, operands_.source, zeros_),
                    squares_.sources(), plan_.windows, windows_ + i * plan_.windows.width);
    }
    for_blocks(share, plan_.block_panels, [&](Range panels) {
      for (int64_t block = 0; block < filters_.depth_blocks(); ++block) {
        multiply(squares.size(), panels, block);
      }
      const Range columns = columns_of(panels);
      for (int64_t i = 0; i < squares.size(); ++i) {
        gather_square(
            sums_ + i * plan_.sums.width, plan_.sums, columns.size(),
            squares_.pixels(squares.begin + i, operands_.result + columns.begin, discarded_));
      }
    });
    if (!operands_.epilogue) return;
    squares_.for_pixel_ranges(
        squares, [&](Range pixels) { operands_.epilogue(worker_, pixels, columns_of(share)); });
  }

  /// Where the first panel's patch is. The others follow at the distance that comes second.
  std::pair<const float*, int64_t> supply(Range panels, int64_t block) {
    const int64_t first = panels.begin * filters_.depth_blocks() + block;
    if (plan_.supply != Supply::Fresh) {
      const float* all = plan_.supply == Supply::Packed ? operands_.weights : filter_spectra_;
      return {all + filters_.layout.offset(first), filters_.layout.offset(filters_.depth_blocks())};
    }
    for (int64_t i = 0; i < panels.size(); ++i) {
      filters_.transform(operands_.weights, first + i * filters_.depth_blocks(), taps_,
                         filter_spectra_ + filters_.layout.offset(i));
    }
    return {filter_spectra_, filters_.layout.block_floats()};
  }

  void multiply(int64_t squares, Range panels, int64_t block) {
    const auto [patches, patch_step] = supply(panels, block);
    const int64_t width = plan_.sums.width;
    const Segment segment{
        .depth = std::min(filters_.depth, squares_.sources() - block * filters_.depth)};
    const KernelsByHeight<Tile>& kernels = tile_kernels().for_columns(width);
    const int64_t steps = ceil_div(squares, kernels.most_rows) * segment.depth;
    const bool fresh = plan_.supply == Supply::Fresh;
    Ahead ahead;
    Tile tile{.a_rows = rows_,
              .a_step = 1,
              .b_step = width,
              .c_rows = rows_ + plan_.block_squares,
              .segments = {&segment, 1},
              .columns = width,
              .accumulate = block > 0,
              .ahead = &ahead};
    for (int64_t frequency = 0; frequency < kFrequencies; ++frequency) {
      tile.a = windows_ + plan_.windows.offset(block, frequency);
      // The operand that is fetched for the next frequency is the one that comes from further away.
      if (fresh) {
        ahead = {tile.a + plan_.windows.frequency_step, squares * plan_.windows.width,
                 steps * panels.size()};
      }
      for (int64_t i = 0; i < panels.size(); ++i) {
        tile.b = patches + i * patch_step + filters_.layout.offset(0, frequency);
        tile.c = sums_ + plan_.sums.offset(i, frequency);
        if (!fresh) ahead = {tile.b + filters_.layout.frequency_step, segment.depth * width, steps};
        multiply_rows(kernels, squares, tile);
      }
    }
  }

  const Plan& plan_;
  const Squares& squares_ = plan_.squares;
  const Filters& filters_ = plan_.filters;
  const ConvOperands& operands_;
  int worker_;
  float* filter_spectra_;
  float* windows_;
  float* sums_;
  float* taps_;
  float* zeros_;
  float* discarded_;
  int64_t* rows_;  // The offsets of a block's rows in `windows_`, and then in `sums_`.
};

int64_t workspace(const ConvProblem& problem, Direction direction, int threads) {
  return Plan(problem, direction, threads).layout.bytes();
}

Packing packing(const ConvProblem& problem, Direction direction) {
  const Filters filters(Squares(problem, direction), direction, kMostDepth);
  return {fmt::format("spectra {} by {}", filters.depth, filters.layout.width), filters.floats(),
          [filters](const void* weights, float* to, int threads) {
            std::vector<float> taps(threads * filters.tap_floats());
            parallel(threads, [&](Worker worker) {
              const Range patches = worker.share(filters.patches());
              for (int64_t patch = patches.begin; patch < patches.end; ++patch) {
                filters.transform(static_cast<const float*>(weights), patch,
                                  &taps[worker.index * filters.tap_floats()],
                                  to + filters.layout.offset(patch));
              }
            });
          }};
}

void run(const ConvProblem& problem, Direction direction, const ConvOperands& operands,
         Resources resources) {
  const Plan plan(problem, direction, resources.threads);
  parallel(plan.threads, [&](Worker worker) {
    Convolver convolver(plan, operands, resources.workspace, worker.index);
    if (plan.supply == Supply::Shared) {
      convolver.share_filters(worker.share(plan.filters.patches()));
      worker.barrier();
    }
    worker.for_tasks(plan.grid.tasks() * plan.blocks_in_part(),
                     [&](int64_t task) { convolver.compute(task); });
  });
}

}  // namespace

const ConvKernel winograd_conv{workspace, packing, run};

}  // namespace impel::cpu
