#pragma once
#include <array>

#include "backends/cpu/products/resources.h"

namespace impel::cpu {

/// Distances in elements along four axes. Any may be zero or negative.
using Strides4 = std::array<int64_t, 4>;

/// softmax(scale * q k' + bias) v over the keys that each query may see. No size is zero.
///   q [batch, queries, heads, depth]
///   k [batch, keys, key_heads, depth]
///   v [batch, keys, key_heads, value_depth]
///   bias and mask [batch, heads, queries, keys]
/// Head `h` reads key head `h / (heads / key_heads)`.
struct AttentionProblem {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t key_heads = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t value_depth = 1;
  float scale = 1;
  /// Query `i` sees key `j` only if j <= i, or with `from_end`, if j <= i + length - queries.
  bool causal = false;
  bool from_end = false;
  /// A weight is dropped if `random_uniform(random[0], random[1] + n) < dropout`, where n is its
  /// row-major position in [batch, heads + other_heads, queries, keys]. The rest are divided by
  /// 1 - dropout.
  float dropout = 0;
  int64_t other_heads = 0;
  Strides4 q{}, k{}, v{}, bias{}, mask{};
};

struct AttentionInputs {
  const float* q = nullptr;
  const float* k = nullptr;
  const float* v = nullptr;
  const float* bias = nullptr;       ///< Optional. Minus infinity hides a key.
  const uint8_t* mask = nullptr;     ///< Optional. Zero hides a key.
  const int32_t* lengths = nullptr;  ///< Optional, [batch], clamped to [0, keys]. Later keys and
                                     ///< values are never read.
  const int64_t* random = nullptr;   ///< [2], if `dropout` is not zero.
};

/// Dense, and shaped as q, k and v.
struct AttentionGrads {
  float* q = nullptr;
  float* k = nullptr;
  float* v = nullptr;
};

[[nodiscard]] int64_t attention_workspace(const AttentionProblem& problem, int threads);
[[nodiscard]] int64_t attention_grad_workspace(const AttentionProblem& problem, int threads);

/// Writes dense `out` [batch, queries, heads, value_depth] and each row's `log_sum_exp`
/// [batch, heads, queries]. A query that sees no key gives zeros and minus infinity.
void attention(const AttentionProblem& problem, const AttentionInputs& inputs, float* out,
               float* log_sum_exp, Resources resources);

/// `out_grad` is dense, and shaped as `out`.
void attention_grad(const AttentionProblem& problem, const AttentionInputs& inputs,
                    const float* out, const float* log_sum_exp, const float* out_grad,
                    AttentionGrads grads, Resources resources);

}  // namespace impel::cpu
