#pragma once
#include "backends/cpu/tiles/program.h"
#include "base/threads.h"

namespace impel::cpu {

/// Elements in a tile: enough to hide the cost of dispatch, and few enough that the live registers
/// and the operands passing through share a 32 KiB cache.
inline constexpr int64_t kTileElements = 1024;

/// A rough cost of running `steps` on `elements`, for choosing the number of threads.
[[nodiscard]] int64_t cycles_of(const std::vector<Step>& steps, int64_t elements);

/// Runs steps that treat each position alone over any range of `elements` positions.
class Sweep {
 public:
  Sweep(const std::vector<Step>& steps, int64_t elements, bool looks_ahead = true);

  [[nodiscard]] const TileProgram& program() const { return program_; }

  /// The program must have been started on `context`.
  void run(const TileProgram::Context& context, Range positions) const;
  /// Starts the program, and runs the worker's share of all the positions.
  void run_share(const TileProgram::Context& context, Worker worker) const;

 private:
  int64_t elements_;
  int64_t line_;  // No tile crosses a multiple of this.
  int64_t tile_;
  TileProgram program_;
};

}  // namespace impel::cpu
