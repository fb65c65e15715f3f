// The same matrix product, as each library is asked for it.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace impel::bench {

/// Dense row-major [m, k] x [k, n]. A transposed operand is stored as [k, m] or [n, k].
struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
};

struct Contender {
  std::string name;
  std::function<void()> run;
};

/// Aligned to a cache line, as a framework's tensors are.
[[nodiscard]] std::shared_ptr<float[]> allocate_floats(int64_t count);

/// Impel first. Whatever a library can prepare without seeing the operands is prepared here.
[[nodiscard]] std::vector<Contender> make_contenders(const Product& product, float* a, float* b,
                                                     float* c, int threads);

[[nodiscard]] std::string onednn_version();
[[nodiscard]] std::string openblas_version();

}  // namespace impel::bench
