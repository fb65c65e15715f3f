// What a product can be told beforehand about its epilogue.
#pragma once
#include <optional>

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
  };

  /// Of a fused launch that has a product, and its `steps`.
  EpilogueHints(const Launch& launch, const std::vector<Step>& steps);

  void add_to(Resources& resources, Buffers buffers, Storage& storage) const;

 private:
  void find_ending(const Launch& launch);

  const Operand* result_;
  std::vector<Access> companions_;
  const Operand* bias_ = nullptr;  // Null unless the whole epilogue is an `Ending`.
  Ending ending_;
};

}  // namespace impel::cpu
