// Rows of weights that are stored in fewer bits than f32, and are widened in registers.
#pragma once
#include "backends/cpu/products/matrix.h"
#include "base/threads.h"
#include "ir/coding.h"

namespace impel::cpu {

/// As `Op::CompactMatmul` takes them: a row of `depth` weights for each column of the result.
struct CompactRows {
  ir::Coding coding;
  const uint8_t* codes;
  const uint16_t* scales;
  int64_t depth;
};

/// For each i below `count` and j in `rows`, c[i, j] is the dot product of row i of `x`, which is
/// dense, and row j.
void multiply_compact(const CompactRows& weights, Range rows, const float* x, int64_t count,
                      Rows c);

/// Writes the matrix [rows, columns]. The columns are whole groups.
void widen_compact(const CompactRows& weights, Range rows, Range columns, Rows to);

}  // namespace impel::cpu
