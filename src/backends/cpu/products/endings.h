// The commonest epilogues, written out, so that a kernel can apply them to each tile at once.
#pragma once
#include <cstdint>
#include <limits>

#include "base/threads.h"

namespace impel::cpu {

/// They keep a NaN.
struct Bounds {
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
};

enum class Activation : uint8_t { None, Silu, Gelu, GeluTanh };

/// For a product of floats. Its parts apply in this order, and either array may be null.
struct Ending {
  const float* bias = nullptr;    ///< For each column.
  const float* addend = nullptr;  ///< Laid out as the result is.
  Bounds bounds;
  Activation activation = Activation::None;
};

/// The byte `q` stands for `(q - zero) * scale`.
struct ByteScale {
  float scale = 1;
  float zero = 0;
};

/// For a product of integers, whose sums are scaled, biased and rounded to u8.
struct Requantization {
  struct Rounding {
    ByteScale to;
    Bounds steps;  ///< On the byte less its zero.
  };

  const float* offsets =
      nullptr;  ///< If set, taken from the sums first: the input's zero point's share.
  const float* scales = nullptr;  ///< For each column, as are the offsets and the bias.
  const float* bias = nullptr;
  Rounding rounding;
  /// If set, what those bytes stand for is added to what these do, and rounded again.
  const uint8_t* addend = nullptr;
  ByteScale addend_scale;
  Rounding sum_rounding;
  uint8_t* result = nullptr;
};

/// Some columns of a few rows of a result.
struct Strip {
  const int64_t* rows = nullptr;  ///< The offset of each row's column 0.
  int64_t height = 0;
  Range columns;
};

void activate(Activation activation, float* result, const Strip& strip);

/// Row `i` of the strip's sums starts at `sums + sum_rows[i]`.
void requantize(const Requantization& how, const float* sums, const int64_t* sum_rows,
                const Strip& strip);

}  // namespace impel::cpu
