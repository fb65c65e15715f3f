// Operands, results and checks for testing a product kernel against plain f64 loops.
#pragma once
#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/products/resources.h"

namespace impel::cpu {

inline constexpr int kThreadCounts[] = {1, 2, 3};

/// Memory that ends where an inaccessible page begins, so that reading past it crashes even in
/// instructions that no sanitizer sees. It starts as NaN, as does a guard zone before it.
class Buffer {
 public:
  explicit Buffer(int64_t floats);
  /// Uniform in [-1, 1).
  static Buffer random(int64_t floats, uint64_t seed);

  [[nodiscard]] float* data() const { return values_.data(); }
  [[nodiscard]] std::span<float> values() const { return values_; }
  [[nodiscard]] bool guard_is_intact() const;

 private:
  std::shared_ptr<float> mapping_;
  std::span<float> values_;
};

/// Random values of some shape in a buffer that holds no more than its strides reach.
struct Strided {
  Strided(std::span<const int64_t> sizes, std::span<const int64_t> strides, uint64_t seed);

  [[nodiscard]] float* data() const { return buffer.data() + origin; }

  int64_t origin = 0;
  Buffer buffer{0};
};

/// A number, which may be what is left of larger ones that cancelled.
struct Term {
  Term(double exact) : Term(exact, std::abs(exact)) {}
  Term(double exact, double size) : value(exact), magnitude(size) {}

  double value;
  double magnitude;
};

/// Sums in f64, with the sums of the terms' magnitudes, to which rounding errors are proportional.
struct Expected {
  explicit Expected(int64_t count) : values(count), magnitudes(count) {}

  /// Element `index` gains the sum of a[i * a_step] * b[i * b_step] for i below `count`.
  void add_dot(int64_t index, const float* a, int64_t a_step, const float* b, int64_t b_step,
               int64_t count);
  /// Element `index + i * step` gains factor * x[i * x_step], for i below `count`.
  void add_scaled(int64_t index, int64_t step, Term factor, const float* x, int64_t x_step,
                  int64_t count);

  std::vector<double> values;
  std::vector<double> magnitudes;
};

/// Errors may reach `epsilons` times f32's epsilon times the magnitude. NaN and infinity must
/// agree.
[[nodiscard]] testing::AssertionResult matches(const Buffer& got, const Expected& want,
                                               double epsilons = 8);

[[nodiscard]] bool same_bits(const Buffer& a, const Buffer& b);

/// A dirty workspace of exactly the size asked for.
class Workspace {
 public:
  Workspace(int64_t bytes, int threads);
  ~Workspace();

  operator Resources() const { return {threads_, reinterpret_cast<std::byte*>(buffer_.data())}; }

 private:
  Buffer buffer_;
  int threads_;
};

/// Runs `kernel(result, epilogue, resources)` with 1, 2 and 3 threads. Checks the result, that a
/// team smaller than asked for gives the same bits, and, if `columns` is not zero, that the
/// epilogue is shown each final value once and may overwrite it.
void check_kernel(const Expected& want, int64_t columns, FunctionRef<int64_t(int)> workspace_bytes,
                  FunctionRef<void(float*, Epilogue, Resources)> kernel);

/// Runs `body` where every `parallel` call gets one thread, however many it asks for.
void with_lone_workers(FunctionRef<void()> body);

}  // namespace impel::cpu
