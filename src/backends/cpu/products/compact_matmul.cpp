// Threads divide the weights, so that each is read from memory once.
#include "backends/cpu/products/compact_matmul.h"

#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

/// For more rows of x than this, it pays to widen blocks of the weights for ordinary tiles.
constexpr int64_t kFewRows = 12;

struct Plan {
  Plan(GemmSize size, int most_threads)
      : threads(useful_threads(1.0 * std::max<int64_t>(size.m, kTileRows) * size.n * size.k,
                               most_threads)),
        depth(even_block(size.k, level1_floats() / 2 / kTileRows, ir::kCodingGroup)),
        // A block is in the second-level cache twice: widened, and packed.
        rows(even_block(size.n, level2_floats() / 3 / depth, tile_kernels().most_columns)) {
    if (size.m <= kFewRows) return;
    widened = layout.add<float>(rows * depth, threads);
    scratch = layout.add<float>(gemm(size).scratch_floats(), threads);
  }

  [[nodiscard]] Gemm gemm(GemmSize size) const {
    return {{size.m, rows, depth}, {size.k, 1}, {1, depth}};
  }

  int threads;
  int64_t depth;
  int64_t rows;
  WorkspaceLayout layout;
  Slot<float> widened;
  Slot<float> scratch;
};

}  // namespace

int64_t compact_matmul_workspace(GemmSize size, int threads) {
  return Plan(size, threads).layout.bytes();
}

void compact_matmul(GemmSize size, const float* x, const CompactRows& weights, float* c,
                    Resources resources) {
  const Plan plan(size, resources.threads);
  parallel(plan.threads, [&](Worker worker) {
    const Range share = part_of(size.n, worker.index, worker.count, kLineFloats);
    if (size.m <= kFewRows) return multiply_compact(weights, share, x, size.m, {c, size.n});
    const Gemm gemm = plan.gemm(size);
    float* const widened = plan.widened.in(resources.workspace, worker.index);
    for_blocks({0, size.k}, plan.depth, [&](Range depth) {
      for_blocks(share, plan.rows, [&](Range rows) {
        widen_compact(weights, rows, depth, {widened, plan.depth});
        gemm({.size = {size.m, rows.size(), depth.size()},
              .a = x + depth.begin,
              .b = widened,
              .c = {c + rows.begin, size.n},
              .accumulate = depth.begin > 0,
              .scratch = plan.scratch.in(resources.workspace, worker.index)});
      });
    });
  });
}

}  // namespace impel::cpu
