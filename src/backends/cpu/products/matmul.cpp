#include "backends/cpu/products/matmul.h"

#include <limits>
#include <utility>

#include "backends/cpu/products/gemm.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

/// A problem restated as a list of equal matrix products.
struct Products {
  GemmSize size;
  Strides2 a;
  Strides2 b;
  int64_t count = 1;
  size_t batch_axes = 0;  ///< The leading batch axes, over which `count` runs.
  bool swapped = false;   ///< The result is one column, computed as the row b' a'.
};

Products restate(const MatmulProblem& problem) {
  Products products{.size = {problem.m, problem.n, problem.k},
                    .a = {problem.a.row, problem.a.column},
                    .b = {problem.b.row, problem.b.column},
                    .batch_axes = problem.batch.size()};
  // Batches that share b and continue a's rows are one taller product, which packs b only once.
  for (; products.batch_axes > 0; --products.batch_axes) {
    const size_t axis = products.batch_axes - 1;
    if (problem.batch[axis] == 1) continue;
    if (problem.b.batch[axis] != 0) break;
    if (products.size.m == 1) products.a.row = problem.a.batch[axis];
    if (problem.a.batch[axis] != products.size.m * products.a.row) break;
    products.size.m *= problem.batch[axis];
  }
  for (size_t axis = 0; axis < products.batch_axes; ++axis) products.count *= problem.batch[axis];

  // Vectors run along the rows of the result, and would hold one element each.
  if (products.size.n == 1 && products.a.row == 1) {
    std::swap(products.size.m, products.size.n);
    products.b = std::exchange(products.a, products.b.transposed()).transposed();
    products.swapped = true;
  }
  return products;
}

/// How each product is cut into independent parts.
struct Grid {
  int64_t rows = 1;
  int64_t columns = 1;

  [[nodiscard]] GemmSize largest_part(GemmSize size) const {
    const int64_t n = round_up(ceil_div(size.n, columns), kLineFloats);
    return {ceil_div(size.m, rows), std::min(n, size.n), size.k};
  }
};

/// The grid with which the busiest thread finishes first.
Grid choose_grid(const Products& products, int threads) {
  // Fetching an element from another cache costs about as much as this many multiply-adds, and
  // twice that if it is packed: b nearly always, a if it is transposed.
  constexpr int64_t kFetchCost = 6;
  // And an epilogue takes this many longer over a row that is cut than over one that is whole.
  constexpr int64_t kCutRowCost = 6000;
  // Rows are cut in any case if b is too large for one block.
  const bool one_block = products.size.n * products.size.k <= level2_floats() / 2;
  const int64_t cut_cost = one_block ? kCutRowCost / products.size.k : 0;
  const int64_t a_cost = products.a.column == 1 ? kFetchCost : 2 * kFetchCost;
  const int64_t most_columns = ceil_div(products.size.n, kLineFloats);
  Grid best;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t rows = 1; rows <= std::min<int64_t>(threads, products.size.m); ++rows) {
    for (int64_t columns = 1; columns <= std::min(threads / rows, most_columns); ++columns) {
      const GemmSize part = Grid{rows, columns}.largest_part(products.size);
      const int64_t turns = ceil_div(products.count * rows * columns, threads);
      const int64_t row_cost = a_cost + (columns > 1 ? cut_cost : 0);
      const int64_t cost = turns * (part.m * part.n + row_cost * part.m + 2 * kFetchCost * part.n);
      if (cost < least) {
        least = cost;
        best = {rows, columns};
      }
    }
  }
  return best;
}

int choose_threads(const Products& products, int threads) {
  // Below a tile's size, time goes into reading the operands and not into arithmetic.
  const double rows = std::max<int64_t>(products.size.m, kTileRows);
  const double columns = std::max<int64_t>(products.size.n, kTileRows);
  return useful_threads(rows * columns * products.size.k * products.count, threads);
}

struct Plan {
  Plan(const MatmulProblem& problem, int most_threads)
      : products(restate(problem)),
        threads(choose_threads(products, most_threads)),
        grid(choose_grid(products, threads)),
        gemm(grid.largest_part(products.size), products.a, products.b, problem.elements),
        scratch(layout.add<float>(gemm.scratch_floats(), threads)) {}

  Products products;
  int threads;
  Grid grid;
  Gemm gemm;
  WorkspaceLayout layout;
  Slot<float> scratch;
};

int64_t batch_offset(const Dims& sizes, const Dims& strides, size_t axes, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = axes; axis-- > 0; index /= sizes[axis]) {
    offset += index % sizes[axis] * strides[axis];
  }
  return offset;
}

Range shifted(Range range, int64_t offset) { return {range.begin + offset, range.end + offset}; }

void fill_with_zeros(const MatmulProblem& problem, float* c, Epilogue epilogue) {
  int64_t rows = problem.m;
  for (const int64_t size : problem.batch) rows *= size;
  std::fill_n(c, rows * problem.n, 0.0F);
  if (epilogue) epilogue(0, {0, rows}, {0, problem.n});
}

}  // namespace

int64_t matmul_workspace(const MatmulProblem& problem, int threads) {
  return problem.k == 0 ? 0 : Plan(problem, threads).layout.bytes();
}

void matmul(const MatmulProblem& problem, const float* a, const float* b, float* c,
            Epilogue epilogue, Resources resources) {
  if (problem.k == 0) return fill_with_zeros(problem, c, epilogue);
  const Plan plan(problem, resources.threads);
  const Products& products = plan.products;
  const GemmSize size = products.size;
  const int64_t parts = plan.grid.rows * plan.grid.columns;

  const auto multiply_part = [&](int worker, int64_t index, int64_t part) {
    const float* left =
        a + batch_offset(problem.batch, problem.a.batch, products.batch_axes, index);
    const float* right =
        b + batch_offset(problem.batch, problem.b.batch, products.batch_axes, index);
    if (products.swapped) std::swap(left, right);
    const Range rows = part_of(size.m, part / plan.grid.columns, plan.grid.rows);
    const Range columns = part_of(size.n, part % plan.grid.columns, plan.grid.columns, kLineFloats);
    const auto report = [&](Range done_rows, Range done_columns) {
      done_columns = shifted(done_columns, columns.begin);
      if (products.swapped) return epilogue(worker, shifted(done_columns, index * size.n), {0, 1});
      epilogue(worker, shifted(done_rows, index * size.m + rows.begin), done_columns);
    };
    GemmCall call{.size = {rows.size(), columns.size(), size.k},
                  .a = left + rows.begin * products.a.row,
                  .b = right + columns.begin * products.b.column,
                  .c = Rows{c, size.n}.from(index * size.m + rows.begin, columns.begin),
                  .scratch = plan.scratch.in(resources.workspace, worker)};
    if (epilogue) call.finished = report;
    call.companions = resources.companions;
    plan.gemm(call);
  };
  parallel(plan.threads, [&](Worker worker) {
    const Range tasks = worker.share(products.count * parts);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      multiply_part(worker.index, task / parts, task % parts);
    }
  });
}

}  // namespace impel::cpu
