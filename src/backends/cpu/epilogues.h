// What a product can be told beforehand about its epilogue.
#pragma once
#include <optional>

#include "backends/cpu/find_ending.h"
#include "backends/cpu/products/resources.h"
#include "backends/cpu/tiles/program.h"

namespace impel::cpu {

class EpilogueHints {
 public:
  static constexpr size_t kMostCompanions = 4;

  /// What the `Resources` of one run point to.
  struct Storage {
    std::array<ptrdiff_t, kMostCompanions> companions;
    Ending ending;
    Requantization requantization;
  };

  /// Of a fused launch that has a product, and its `steps`.
  EpilogueHints(const Launch& launch, const std::vector<Step>& steps);

  [[nodiscard]] bool has_ending() const { return ending_ || requantization_; }
  void add_to(Resources& resources, Buffers buffers, Storage& storage) const;

 private:
  const Operand* result_;
  std::vector<Access> companions_;
  std::optional<FoundEnding> ending_;
  std::optional<FoundRequantization> requantization_;
};

}  // namespace impel::cpu
