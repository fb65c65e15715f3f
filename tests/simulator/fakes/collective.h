// One call of an NCCL collective, checked and interpreted as nccl.h describes it.
#pragma once
#include <nccl.h>

#include <span>
#include <string>
#include <vector>

#include "simulator/fakes/hazards.h"

namespace impel::simulator {

struct Collective {
  enum class Kind : uint8_t { AllReduce, ReduceScatter, AllGather, Broadcast };

  /// All that must be the same on every rank.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] Access input() const;
  [[nodiscard]] Access output() const;
  /// Refuses memory that is misplaced, or that overlaps but for NCCL's own way of working in place.
  void check_memory() const;
  /// Writes the output, given each rank's input.
  void interpret(std::span<const char* const> inputs) const;

  Kind kind;
  const void* from;
  void* to;
  size_t count;
  ncclDataType_t type;
  int root = 0;
  int rank = 0;
  int size = 1;
};

}  // namespace impel::simulator
