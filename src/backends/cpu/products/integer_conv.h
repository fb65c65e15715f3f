// A convolution of whole numbers within 255, such as a quantised model's. The processor multiplies
// and adds two or four times as many of those at once as it does floats.
#pragma once
#include "backends/cpu/products/convolution.h"
#include "backends/cpu/products/matrix.h"
#include "impel/dtype.h"

namespace impel::cpu {

/// Its problem has one group. The taps of its weights are dense, and the rest need not be.
struct IntegerConv {
  ConvProblem problem;
  DType input_type = DType::F32;  ///< Or i8 or u8, as for the weights.
  DType weight_type = DType::F32;
  Strides2 weight_strides;  ///< Between output channels, and between input channels.
  bool is_aligned = true;   ///< Whether x starts at a multiple of four bytes.
};

/// The time that it takes, as a share of what floats would.
[[nodiscard]] double integer_conv_share(const IntegerConv& conv);

[[nodiscard]] int64_t integer_conv_workspace(const IntegerConv& conv, int threads);
[[nodiscard]] Packing integer_conv_packing(const IntegerConv& conv);

/// Sums are exact up to 2^24, and rounded beyond that.
void integer_conv(const IntegerConv& conv, const void* x, const void* w, float* y,
                  Epilogue epilogue, Resources resources);

}  // namespace impel::cpu
