// With neighbours along the summed axis side by side, it is an ordinary product of half the depth.
#include "backends/cpu/products/half_matmul.h"

#include <cstring>

#include "backends/cpu/products/matrix.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

/// An operand as [depth, lines]. Its pairs lie in the same order as it does.
struct Halves {
  int64_t depth;
  int64_t lines;
  Strides2 strides;

  [[nodiscard]] int64_t pairs() const { return ceil_div(depth, 2); }
  [[nodiscard]] bool is_by_lines() const { return strides.row == 1; }
  [[nodiscard]] Strides2 pair_strides() const {
    return is_by_lines() ? Strides2{1, pairs()} : Strides2{lines, 1};
  }

  void copy_lines(const uint16_t* from, Range mine, uint32_t* to) const {
    for (int64_t line = mine.begin; line < mine.end; ++line) {
      to[(line + 1) * pairs() - 1] = 0;
      std::memcpy(to + line * pairs(), from + line * strides.column, depth * sizeof(uint16_t));
    }
  }

  void interleave(const uint16_t* from, Range mine, uint32_t* to) const {
    for (int64_t pair = mine.begin; pair < mine.end; ++pair) {
      const bool is_whole = 2 * pair + 1 < depth;
      const uint16_t* const first = from + 2 * pair * strides.row;
      const uint16_t* const second = is_whole ? first + strides.row : first;
      const uint32_t kept = is_whole ? UINT32_MAX : UINT16_MAX;
      uint32_t* const row = to + pair * lines;
      const auto join = [&](int64_t at) { return (first[at] | uint32_t{second[at]} << 16) & kept; };
      if (strides.column == 1) {
#pragma omp simd
        for (int64_t line = 0; line < lines; ++line) row[line] = join(line);
      } else {
        for (int64_t line = 0; line < lines; ++line) row[line] = join(line * strides.column);
      }
    }
  }

  void pair_up(const uint16_t* from, Worker worker, uint32_t* to) const {
    if (is_by_lines()) return copy_lines(from, worker.share(lines), to);
    interleave(from, worker.share(pairs()), to);
  }
};

struct Plan {
  explicit Plan(const MatmulProblem& problem)
      : a{problem.k, problem.m, {problem.a.column, problem.a.row}},
        b{problem.k, problem.n, {problem.b.row, problem.b.column}} {}

  Halves a;
  Halves b;
  MatmulProblem paired{.m = a.lines,
                       .n = b.lines,
                       .k = a.pairs(),
                       .a = {a.pair_strides().column, a.pair_strides().row},
                       .b = {b.pair_strides().row, b.pair_strides().column},
                       .elements = Elements::Halves};
  WorkspaceLayout layout;
  Slot<uint32_t> a_pairs = layout.add<uint32_t>(a.lines * a.pairs());
  Slot<uint32_t> b_pairs = layout.add<uint32_t>(b.lines * b.pairs());
};

}  // namespace

int64_t half_matmul_workspace(const MatmulProblem& problem, int threads) {
  const Plan plan(problem);
  return plan.layout.bytes() + matmul_workspace(plan.paired, threads);
}

void half_matmul(const MatmulProblem& problem, const uint16_t* a, const uint16_t* b, float* c,
                 Epilogue epilogue, Resources resources) {
  const Plan plan(problem);
  uint32_t* const a_pairs = plan.a_pairs.in(resources.workspace);
  uint32_t* const b_pairs = plan.b_pairs.in(resources.workspace);
  parallel(useful_threads(1.0 * problem.m * problem.n * problem.k, resources.threads),
           [&](Worker worker) {
             plan.a.pair_up(a, worker, a_pairs);
             plan.b.pair_up(b, worker, b_pairs);
           });
  matmul(plan.paired, reinterpret_cast<float*>(a_pairs), reinterpret_cast<float*>(b_pairs), c,
         epilogue, resources.past(plan.layout.bytes()));
}

}  // namespace impel::cpu
