// What the compiler hands to a back end: plain descriptions of launches and of their memory.
#pragma once
#include "ir/cost.h"
#include "ir/layout.h"

namespace impel::compiler {

/// An array that a launch reads or writes. Outputs are dense and start at offset 0.
struct Operand {
  enum class Source : uint8_t {
    Buffer,
    Constant,   ///< Every element is `constant`.
    Positions,  ///< Every element is its own offset in `layout`, as i64.
  };

  DType dtype;
  ir::Layout layout;
  Source source = Source::Buffer;
  int buffer = -1;
  Number constant;
  /// Whether its buffer is an input that seldom changes, so that a packed copy may be kept.
  bool steady = false;

  [[nodiscard]] const Shape& shape() const { return layout.shape; }
};

/// A fused launch may have one buffer as both input and output, if each element is read only at
/// the point of the domain that writes it. So may a `Put`, an all-reduce or a broadcast.
///
/// A `Collective` is under way until its `Wait`, which has its attributes, and all its operands as
/// inputs. Nothing in between reads its outputs or writes any of them. Waits come in the same
/// order.
struct Launch {
  ir::Op op;
  ir::Attrs attrs;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  int workspace = -1;  ///< A buffer, if it needs one.
  ir::Phase phase;
  ir::Cost cost;
};

[[nodiscard]] inline bool is_between_ranks(const Launch& launch) {
  return launch.op == ir::Op::Collective || launch.op == ir::Op::Wait;
}

/// A buffer in the arena, alive from launch `first` to launch `last`.
struct Temporary {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  int64_t offset = 0;
};

/// Buffers are numbered through the inputs, the results and the temporaries, in that order.
struct Plan {
  ir::Types inputs;
  int arguments = 0;  ///< How many of the first inputs are new at each run. The others seldom move.
  ir::Types results;
  std::vector<Temporary> temporaries;
  std::vector<Launch> launches;
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;

  [[nodiscard]] int first_temporary() const {
    return static_cast<int>(inputs.size() + results.size());
  }
};

}  // namespace impel::compiler
