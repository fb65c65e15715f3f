// Recognises the epilogues that products/endings.h has written out.
#pragma once
#include <optional>

#include "backends/cpu/kernel.h"
#include "backends/cpu/products/endings.h"

namespace impel::cpu {

/// Each of these lacks its arrays, and says which operands they are.
struct FoundEnding {
  Ending ending;
  const Operand* bias = nullptr;
  const Operand* addend = nullptr;

  [[nodiscard]] Ending with(Buffers buffers) const;
};

struct FoundRequantization {
  Requantization how;
  const Operand* offsets = nullptr;
  const Operand* scales = nullptr;
  const Operand* bias = nullptr;
  const Operand* addend = nullptr;
  const Operand* result = nullptr;

  [[nodiscard]] Requantization with(Buffers buffers) const;
};

/// Of a fused launch that has a product. Empty unless that is its whole epilogue.
[[nodiscard]] std::optional<FoundEnding> find_ending(const Launch& launch);
[[nodiscard]] std::optional<FoundRequantization> find_requantization(const Launch& launch);

}  // namespace impel::cpu
