#pragma once
#include <cstdint>

namespace impel::cpu {

/// Distances in elements from one row of a matrix to the next, and from one column to the next.
struct Strides2 {
  int64_t row = 0;
  int64_t column = 0;

  [[nodiscard]] Strides2 transposed() const { return {column, row}; }
};

/// A borrowed matrix, whose size is known from elsewhere.
struct Matrix {
  const float* data = nullptr;
  Strides2 strides;

  [[nodiscard]] const float* at(int64_t row, int64_t column) const {
    return data + row * strides.row + column * strides.column;
  }
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), strides};
  }
  [[nodiscard]] Matrix transposed() const { return {data, strides.transposed()}; }
};

/// A matrix to be written. Each row is contiguous.
struct Rows {
  float* data = nullptr;
  int64_t stride = 0;

  [[nodiscard]] float* at(int64_t row, int64_t column) const {
    return data + row * stride + column;
  }
  [[nodiscard]] Rows from(int64_t row, int64_t column) const { return {at(row, column), stride}; }
};

}  // namespace impel::cpu
