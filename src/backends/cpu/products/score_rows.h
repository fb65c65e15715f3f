// Vector loops over one row of attention scores.
#pragma once
#include <cstdint>

namespace impel::cpu {

struct RowKernels {
  /// May or may not see a NaN; `exponentiate` passes it on in any case.
  float (*max)(const float* row, int64_t count);
  /// row = e^(row - shift). Returns the sum.
  float (*exponentiate)(float* row, int64_t count, float shift);
  /// to = from * factor.
  void (*scale)(const float* from, int64_t count, float factor, float* to);
  /// to *= from.
  void (*multiply)(const float* from, int64_t count, float* to);
  /// grads = weights * (grads - mean).
  void (*softmax_grad)(const float* weights, int64_t count, float mean, float* grads);
  float (*dot)(const float* a, const float* b, int64_t count);
  /// Adds minus infinity where `mask` is zero. As in PyTorch, a NaN stays.
  void (*hide)(const uint8_t* mask, int64_t count, float* row);
  /// Zero for the dropped and 1 / (1 - rate) for the kept, from position `counter` of a stream on.
  void (*dropout_factors)(uint64_t key, uint64_t counter, float rate, int64_t count, float* to);
};

/// Those of the SIMD target in use.
[[nodiscard]] const RowKernels& row_kernels();

}  // namespace impel::cpu
