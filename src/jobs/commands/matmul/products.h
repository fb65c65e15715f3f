// One product of one size: what it costs, and how long it takes.
#pragma once
#include <array>

#include "impel/commands/matmul_bench.h"
#include "jobs/choice/workload.h"

namespace impel {

inline constexpr std::array kProducts{Product::Elementwise, Product::Matrix, Product::Batched};

/// Amounts are doubles, so that no size overflows them.
struct Problem {
  Product product;
  int64_t size;

  [[nodiscard]] double flops() const;
  /// Of one operand, or of the result.
  [[nodiscard]] double tensor_bytes(Precision precision) const;
  /// "the batched product of size 100".
  [[nodiscard]] std::string name() const;

  // The rest is for one that fits in memory.

  /// A single run.
  [[nodiscard]] Workload workload(Precision precision, bool sends, bool reads) const;
  /// Fills in the measured times. Throws `InternalError` if the result is wrong.
  void measure(const CompileOptions& options, ProductTiming& timing) const;
};

[[nodiscard]] std::vector<Product> products_in(const MatmulBenchReport& report);

/// Of each GPU against the CPU, if the report has both.
[[nodiscard]] std::vector<Crossover> find_crossovers(const MatmulBenchReport& report);

}  // namespace impel
