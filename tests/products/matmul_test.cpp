#include "backends/cpu/products/matmul.h"

#include <fmt/core.h>

#include <cmath>

#include "backends/cpu/products/planning.h"
#include "products/each_target.h"
#include "products/harness.h"

namespace impel::cpu {
namespace {

Strided operand(Dims sizes, const MatrixStrides& strides, int64_t rows, int64_t columns,
                uint64_t seed) {
  Dims steps = strides.batch;
  sizes.insert(sizes.end(), {rows, columns});
  steps.insert(steps.end(), {strides.row, strides.column});
  return {sizes, steps, seed};
}

Expected naive_matmul(const MatmulProblem& p, const float* a, const float* b) {
  const int64_t batches = Shape(p.batch).elements();
  Expected c(batches * p.m * p.n);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const float* left = a;
    const float* right = b;
    for (int64_t axis = std::ssize(p.batch) - 1, rest = batch; axis >= 0; rest /= p.batch[axis--]) {
      left += rest % p.batch[axis] * p.a.batch[axis];
      right += rest % p.batch[axis] * p.b.batch[axis];
    }
    for (int64_t i = 0; i < p.m; ++i) {
      for (int64_t j = 0; j < p.n; ++j) {
        c.add_dot((batch * p.m + i) * p.n + j, left + i * p.a.row, p.a.column,
                  right + j * p.b.column, p.b.row, p.k);
      }
    }
  }
  return c;
}

void check(const MatmulProblem& p, FunctionRef<void(float*, float*)> edit = {}) {
  SCOPED_TRACE(fmt::format("{} x {} x {}, strides ({}, {}) and ({}, {})", p.m, p.n, p.k, p.a.row,
                           p.a.column, p.b.row, p.b.column));
  const Strided a = operand(p.batch, p.a, p.m, p.k, 1);
  const Strided b = operand(p.batch, p.b, p.k, p.n, 2);
  if (edit) edit(a.data(), b.data());
  const Expected want = naive_matmul(p, a.data(), b.data());
  on_each_target([&] {
    check_kernel(
        want, p.n, [&](int threads) { return matmul_workspace(p, threads); },
        [&](float* c, Epilogue epilogue, Resources resources) {
          matmul(p, a.data(), b.data(), c, epilogue, resources);
        });
  });
}

void check_transposes(int64_t m, int64_t n, int64_t k) {
  for (const MatrixStrides& a : {MatrixStrides{k, 1}, MatrixStrides{1, m}}) {
    for (const MatrixStrides& b : {MatrixStrides{n, 1}, MatrixStrides{1, k}}) {
      check({.m = m, .n = n, .k = k, .a = a, .b = b});
    }
  }
}

TEST(Matmul, EveryTileShape) {
  for (int64_t m = 1; m <= 9; ++m) {
    for (const int64_t n : {1, 2, 3, 5, 8, 16, 23, 32, 47, 64, 67}) {
      check({.m = m, .n = n, .k = 5, .a = {5, 1}, .b = {n, 1}});
    }
    for (const int64_t n : {1, 4, 7}) check({.m = m, .n = n, .k = 83, .a = {83, 1}, .b = {1, 83}});
  }
}

TEST(Matmul, AwkwardSizes) {
  check_transposes(1, 1, 1);
  check_transposes(13, 10, 3);
  check_transposes(64, 10, 128);
  check_transposes(79, 131, 83);
  check_transposes(400, 33, 70);
  check_transposes(37, 80, 301);
  check_transposes(100, 112, 90);
}

TEST(Matmul, Skinny) {
  check_transposes(1, 533, 259);
  check_transposes(533, 1, 259);
  check_transposes(2, 3100, 7);
  check_transposes(3, 1040, 137);
  check_transposes(301, 203, 1);
  check_transposes(1, 1, 5001);
}

TEST(Matmul, CrossesEveryCacheBlock) {
  // Blocks are at most a thirtieth of the first level deep. One of b fits the second level, and one
  // of a four times that.
  const int64_t depth = level1_floats() / 30;
  check_transposes(75, 70, 2 * depth + 5);
  check_transposes(3, 9, 6 * depth);
  check_transposes(14, level2_floats() / depth + 21, depth - 1);
  const int64_t m = 4 * level2_floats() / depth + 11;
  check({.m = m, .n = 65, .k = depth, .a = {1, m}, .b = {65, 1}});
}

TEST(Matmul, OddStrides) {
  const int64_t m = 29, n = 83, k = 41;
  for (const MatrixStrides& a : {MatrixStrides{3 * k + 1, 3}, {-k, 1}, {1, -m}, {0, 1}, {1, 0}}) {
    for (const MatrixStrides& b : {MatrixStrides{n + 5, 1}, {-1, -k}, {1, -k}, {0, 1}, {2, 0}}) {
      check({.m = m, .n = n, .k = k, .a = a, .b = b});
    }
  }
  check({.m = 40, .n = 50, .k = 20, .a = {20, 1}, .b = {64, 1}});
  check({.m = 2, .n = 80, .k = 50, .a = {50, 1}, .b = {-80, 1}});
}

TEST(Matmul, Batches) {
  const int64_t m = 21, n = 70, k = 145;
  const auto check_batch = [&](const Dims& sizes, const Dims& a, const Dims& b) {
    check({.m = m, .n = n, .k = k, .batch = sizes, .a = {k, 1, a}, .b = {1, k, b}});
  };
  check_batch({7}, {m * k}, {k * n});
  check_batch({5, 2}, {2 * m * k, m * k}, {0, 0});
  check_batch({3, 1, 3}, {3 * m * k, 7, m * k}, {k * n, 9, 0});
  check_batch({2, 4}, {-m * k, 0}, {0, k * n});
  check_batch({7}, {m * k + 1}, {0});
  check({.m = 1, .n = n, .k = k, .batch = {9}, .a = {0, 1, {k + 2}}, .b = {n, 1, {0}}});
  check({.m = 300, .n = 1, .k = k, .batch = {5}, .a = {1, 300, {300 * k}}, .b = {1, 1, {k}}});
}

TEST(Matmul, NoInnerDimensionGivesZeros) {
  check({.m = 5, .n = 19, .k = 0, .batch = {3}, .a = {0, 1, {0}}, .b = {19, 1, {0}}});
}

TEST(Matmul, NanAndInfinityStayInTheirRowAndColumn) {
  const auto spoil = [](float* a, float* b) {
    a[0] = NAN;
    b[0] = INFINITY;
  };
  check({.m = 20, .n = 21, .k = 19, .a = {19, 1}, .b = {21, 1}}, spoil);
  check({.m = 3, .n = 7, .k = 99, .a = {99, 1}, .b = {1, 99}}, spoil);
}

}  // namespace
}  // namespace impel::cpu
