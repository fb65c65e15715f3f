// The precompiled loops that fused kernels are interpreted with.
//
// A value is an array of lanes, one for each element of a tile. Floats and bools are "real" lanes
// of f32, and integers are "whole" lanes of i64. Loops round their count up to `kLaneBlock`.
#pragma once
#include "backends/cpu/walker.h"

namespace impel::cpu {

/// The widest vector's worth of f32.
inline constexpr int64_t kLaneBlock = 16;

struct Lanes {
  const std::byte* data = nullptr;
  /// ANDed with each block's position. Zero makes one block stand for all, as for a scalar.
  int64_t mask = -1;
};

using ApplyLoop = void(std::byte* out, const Lanes* args, int64_t count);

/// Moves exactly `count` elements, from position `first`, between memory and lanes.
using LoadLoop = void(const Walker& walker, const std::byte* memory, int64_t first, int64_t count,
                      std::byte* lanes);
using StoreLoop = void(const Walker& walker, std::byte* memory, int64_t first, int64_t count,
                       const std::byte* lanes);

/// Combines a row-major matrix of lanes into running totals, which are f64 or i64.
using FoldLoop = void(const std::byte* lanes, int64_t rows, int64_t columns, std::byte* totals);

/// Repeats each of `rows` lanes `columns` times. It may write a block beyond the end.
using SpreadLoop = void(const std::byte* lanes, int64_t rows, int64_t columns, std::byte* out);

// Each of these gives the loop for the SIMD target in use.

/// `whole` tells the lanes of the operands. `Fn::Cast` changes to the other kind of lane.
/// Null for what chains do.
[[nodiscard]] ApplyLoop* apply_loop(ir::Fn fn, bool whole);
/// Rounds or wraps lanes to values of `dtype`. Null for f32 and i64, which need nothing.
[[nodiscard]] ApplyLoop* narrow_loop(DType dtype);

/// Integers may be loaded into either kind of lane.
[[nodiscard]] LoadLoop* load_loop(DType dtype, bool whole);
[[nodiscard]] LoadLoop* load_totals_loop(bool whole);
/// Gives each element's offset, and reads no memory.
[[nodiscard]] LoadLoop* load_positions_loop();
/// Bytes may be stored from either.
[[nodiscard]] StoreLoop* store_loop(DType dtype, bool whole);
[[nodiscard]] SpreadLoop* spread_loop(bool whole);

/// With a total for each row, or else for each column.
[[nodiscard]] FoldLoop* fold_loop(ir::Fn fn, bool whole, bool total_per_row);

}  // namespace impel::cpu
