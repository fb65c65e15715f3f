// Copies that bring operands into the order in which the micro-kernels read them.
#pragma once
#include "backends/cpu/products/matrix.h"

namespace impel::cpu {

/// Copies a matrix of any strides. Where its columns are contiguous, this is a vector transpose.
void copy_matrix(Matrix from, int64_t rows, int64_t columns, Rows to);

/// Cuts `from` [depth, columns] into dense panels [depth, width], one after the other. `width` is
/// whole vectors, or `kTileRows`. A last vector is filled up with zeros.
void pack_panels(Matrix from, int64_t depth, int64_t columns, int64_t width, float* to);

/// Turns each row of whole numbers into i16, two to an element. A zero fills up an odd row.
void pair_up(const float* from, int64_t rows, int64_t columns, float* to);
void pair_up(const uint8_t* from, int64_t rows, int64_t columns, float* to);
void pair_up(const int8_t* from, int64_t rows, int64_t columns, float* to);

/// Whether all are numbers below 2^100.
[[nodiscard]] bool are_moderate(const float* x, int64_t count);

/// to[i] += from[i].
void add_floats(const float* from, int64_t count, float* to);

}  // namespace impel::cpu
