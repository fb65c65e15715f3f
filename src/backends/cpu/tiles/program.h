// A fused region as a list of steps, each one precompiled loop over a tile. Intermediate values
// stay in registers small enough for the first-level cache, and dispatch is paid once a tile.
#pragma once
#include <array>

#include "backends/cpu/kernel.h"
#include "backends/cpu/tiles/chains.h"

namespace impel::cpu {

/// An array in memory, as a step reads or writes it.
struct Access {
  Walker walker;
  int buffer = -1;
  int64_t period = 0;   ///< The walker's.
  bool native = false;  ///< Whether its elements are lanes, which can then be used where they are.
};

struct Step {
  enum class Kind : uint8_t {
    Constant,
    Load,
    LoadScalar,
    LoadTotals,
    Apply,
    Link,      ///< Neighbouring ones run as a chain.
    Fold,      ///< Into the totals of a reduce kernel.
    FoldRows,  ///< Each row to its one value, in a row kernel.
    Spread,
    Store,
  };

  Kind kind;
  bool whole = false;
  bool per_row = false;
  int arity = 0;
  std::array<int, 3> args{};  ///< Earlier steps.
  int64_t place = 0;          ///< Of its register in the scratch memory.

  ApplyLoop* apply = nullptr;
  const LinkCodes* codes = nullptr;
  LoadLoop* load = nullptr;
  StoreLoop* store = nullptr;
  FoldLoop* fold = nullptr;
  SpreadLoop* spread = nullptr;

  /// For `Apply` and `Link`, an output that the result may be written straight into.
  Access access;
  int reduction = 0;
  ir::Fn fn = ir::Fn::Add;  ///< Of a fold.
  Number number;  ///< A constant, or what a fold starts from: a real or a whole, as its lanes are.

  [[nodiscard]] int64_t lane_bytes() const { return whole ? 8 : 4; }
  /// Whether it goes through an f32 array from end to end.
  [[nodiscard]] bool streams() const {
    return (kind == Kind::Load || kind == Kind::Store) && access.native && !whole && !per_row &&
           access.walker.is_one_run() && access.walker.stride() == 1;
  }
  /// Whether its register holds over from tile to tile.
  [[nodiscard]] bool is_kept() const {
    return kind == Kind::Constant || kind == Kind::LoadScalar ||
           (kind == Kind::Load && access.period > 0);
  }
};

class TileProgram {
 public:
  /// The positions from `first`, as a matrix. A row kernel's rows are the region's.
  struct Tile {
    int64_t first;
    int64_t rows;
    int64_t columns;
    int64_t first_total = 0;  ///< The first of the reductions' results that it belongs to.
  };

  /// What one thread runs tiles with. `totals` has a block of `total_count` for each reduction.
  struct Context {
    Buffers buffers;
    std::byte* scratch;
    Number* totals = nullptr;
    int64_t total_count = 0;
  };

  /// For tiles of at most this many elements, and in a row kernel, rows. If it `looks_ahead`, each
  /// tile fetches what the next will need from memory.
  TileProgram(std::vector<Step> steps, int64_t most_elements, int64_t most_rows,
              bool looks_ahead = true);

  [[nodiscard]] int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Loads what all tiles share. Call it once a launch, on each context.
  void start(const Context& context) const;
  void run(const Context& context, const Tile& tile) const;

 private:
  /// A step, or a chain that starts at a link.
  struct Task {
    int step = 0;
    int link = -1;
  };

  /// The most arrays that are fetched ahead.
  static constexpr size_t kMostStreams = 8;

  void find_chains(const std::vector<int>& order);
  void place_registers(const std::vector<int>& order, int64_t most_elements, int64_t most_rows);
  void run_step(const Context& context, const Tile& tile, int index) const;

  std::vector<Step> steps_;
  std::vector<Task> tasks_;  // What `start` does not settle.
  std::vector<Link> links_;
  ChainLoop* chain_ = chain_loop();
  std::vector<int> streams_;  // A step for each array that is fetched ahead.
  int64_t row_totals_ = 0;    // Where `FoldRows` works in the scratch memory.
  int64_t scratch_bytes_ = 0;
};

}  // namespace impel::cpu
