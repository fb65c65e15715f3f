#pragma once
#include "backends/cpu/tiles/program.h"

namespace impel::cpu {

/// Which of a fused launch's instructions to translate.
struct Part {
  enum class Kind : uint8_t {
    All,     ///< For map kernels, row kernels and epilogues.
    Folds,   ///< A reduce kernel up to its totals.
    Finish,  ///< A reduce kernel from its totals on, as a map over them.
  };

  Kind kind = Kind::All;
  /// For `Folds`: the order in which the domain's axes are walked, and how tiles are folded.
  Axes order;
  bool total_per_row = false;
};

[[nodiscard]] std::vector<Step> translate(const Launch& launch, const Part& part);

}  // namespace impel::cpu
