// One block of attention scores at a time, as both the forward and the backward pass compute it.
#pragma once
#include <limits>

#include "backends/cpu/products/attention.h"
#include "backends/cpu/products/gemm.h"
#include "backends/cpu/products/planning.h"
#include "backends/cpu/products/score_rows.h"

namespace impel::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Some queries of one head.
struct QueryBlock {
  int64_t batch = 0;
  int64_t head = 0;
  Range queries;
};

/// From one position of q, k or v to the next (row), and along the depth (column).
[[nodiscard]] inline Strides2 head_strides(const Strides4& strides) {
  return {strides[1], strides[3]};
}

[[nodiscard]] inline Matrix head_of(const float* data, const Strides4& strides, int64_t batch,
                                    int64_t head) {
  return {data + batch * strides[0] + head * strides[2], head_strides(strides)};
}

/// Block sizes, and the part of the workspace that `Scorer` uses.
struct ScorePlan {
  ScorePlan(const AttentionProblem& problem, int most_threads, WorkspaceLayout& layout);

  /// Block `turn` in an order that alternates between early and late queries, so that consecutive
  /// turns make equal shares of a causal attention.
  [[nodiscard]] Range queries_at(int64_t turn) const;

  const AttentionProblem& problem;
  int threads;
  int64_t block_queries;
  int64_t block_keys;
  int64_t query_blocks;
  int64_t score_stride;
  Gemm queries_by_keys;
  Slot<float> scaled_queries;
  Slot<float> scores;
  Slot<float> factors;
};

/// One worker's source of scores.
class Scorer {
 public:
  /// `scratch` serves `plan.queries_by_keys`.
  Scorer(const ScorePlan& plan, const AttentionInputs& inputs, std::byte* workspace, int worker,
         float* scratch);

  /// The other members refer to this block until the next call.
  void begin(const QueryBlock& block);

  /// Those that any of the queries may see.
  [[nodiscard]] Range visible_keys() const { return {0, keys_seen_by(block_.queries.end - 1)}; }
  [[nodiscard]] Matrix keys() const;
  [[nodiscard]] Matrix values() const;
  /// Dense, and multiplied by the scale.
  [[nodiscard]] const float* scaled_queries() const { return scaled_queries_.data; }

  /// The position of the block's query `row` in [batch, heads, queries].
  [[nodiscard]] int64_t row_index(int64_t row) const;

  /// Scaled, biased and masked. The caller may overwrite them.
  [[nodiscard]] Rows scores(Range key_range) const;

  /// What dropout multiplies one row of weights by. Valid until the next call.
  [[nodiscard]] const float* dropout_factors(int64_t row, Range key_range) const;

 private:
  [[nodiscard]] int64_t keys_seen_by(int64_t query) const;
  void apply_masks(int64_t query, Range key_range, float* row) const;

  const ScorePlan& plan_;
  const AttentionProblem& problem_ = plan_.problem;
  const AttentionInputs& inputs_;
  const RowKernels& kernels_ = row_kernels();
  Rows scaled_queries_;
  Rows scores_;
  float* factors_;
  float* scratch_;
  QueryBlock block_;
  int64_t key_head_ = 0;
  int64_t length_ = 0;
};

}  // namespace impel::cpu
