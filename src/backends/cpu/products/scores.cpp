#include "backends/cpu/products/scores.h"

#include "backends/cpu/products/pack.h"

namespace impel::cpu {
namespace {

int choose_threads(const AttentionProblem& problem, int threads) {
  // Below a tile's height, time goes into reading keys and values and not into arithmetic.
  const double rows =
      1.0 * problem.batch * problem.heads * std::max<int64_t>(problem.queries, kTileRows);
  return useful_threads(rows * problem.keys * (problem.depth + problem.value_depth), threads);
}

int64_t choose_block_queries(const AttentionProblem& problem) {
  // Keys and values are packed once for each block of queries, which favours tall blocks. But a
  // causal block wastes half of its square on the diagonal.
  const int64_t most = problem.causal ? std::clamp<int64_t>(problem.keys / 8, 48, 144) : 144;
  return std::min(even_block(problem.queries, most, kTileRows), problem.queries);
}

int64_t choose_block_keys(const AttentionProblem& problem, int64_t block_queries) {
  // The scores and their gradients together fill a quarter of the second-level cache.
  const int64_t most = std::min<int64_t>(level2_floats() / 8 / block_queries, 1024);
  return std::min(even_block(problem.keys, most, tile_kernels().most_columns), problem.keys);
}

}  // namespace

ScorePlan::ScorePlan(const AttentionProblem& attention, int most_threads, WorkspaceLayout& layout)
    : problem(attention),
      threads(choose_threads(problem, most_threads)),
      block_queries(choose_block_queries(problem)),
      block_keys(choose_block_keys(problem, block_queries)),
      query_blocks(ceil_div(problem.queries, block_queries)),
      // An odd number of cache lines spreads a column over all sets of the cache.
      score_stride((ceil_div(block_keys, kLineFloats) | 1) * kLineFloats),
      queries_by_keys({block_queries, block_keys, problem.depth}, {problem.depth, 1},
                      head_strides(problem.k).transposed()),
      scaled_queries(layout.add<float>(block_queries * problem.depth, threads)),
      scores(layout.add<float>(block_queries * score_stride, threads)),
      factors(layout.add<float>(block_keys, threads)) {}

Range ScorePlan::queries_at(int64_t turn) const {
  const int64_t block = turn % 2 == 0 ? turn / 2 : query_blocks - 1 - turn / 2;
  return {block * block_queries, std::min((block + 1) * block_queries, problem.queries)};
}

Scorer::Scorer(const ScorePlan& plan, const AttentionInputs& inputs, std::byte* workspace,
               int worker, float* scratch)
    : plan_(plan),
      inputs_(inputs),
      scaled_queries_{plan.scaled_queries.in(workspace, worker), problem_.depth},
      scores_{plan.scores.in(workspace, worker), plan.score_stride},
      factors_(plan.factors.in(workspace, worker)),
      scratch_(scratch) {}

void Scorer::begin(const QueryBlock& block) {
  block_ = block;
  key_head_ = block.head / (problem_.heads / problem_.key_heads);
  length_ = problem_.keys;
  if (inputs_.lengths) length_ = std::clamp<int64_t>(inputs_.lengths[block.batch], 0, length_);

  const Matrix q = head_of(inputs_.q, problem_.q, block.batch, block.head);
  copy_matrix(q.from(block.queries.begin, 0), block.queries.size(), problem_.depth,
              scaled_queries_);
  kernels_.scale(scaled_queries_.data, block.queries.size() * problem_.depth, problem_.scale,
                 scaled_queries_.data);
}

Matrix Scorer::keys() const { return head_of(inputs_.k, problem_.k, block_.batch, key_head_); }

Matrix Scorer::values() const { return head_of(inputs_.v, problem_.v, block_.batch, key_head_); }

int64_t Scorer::row_index(int64_t row) const {
  return (block_.batch * problem_.heads + block_.head) * problem_.queries + block_.queries.begin +
         row;
}

int64_t Scorer::keys_seen_by(int64_t query) const {
  if (!problem_.causal) return length_;
  const int64_t shift = problem_.from_end ? length_ - problem_.queries : 0;
  return std::clamp<int64_t>(query + shift + 1, 0, length_);
}

Rows Scorer::scores(Range key_range) const {
  plan_.queries_by_keys({.size = {block_.queries.size(), key_range.size(), problem_.depth},
                         .a = scaled_queries_.data,
                         .b = keys().at(key_range.begin, 0),
                         .c = scores_,
                         .scratch = scratch_});
  if (problem_.causal || inputs_.bias || inputs_.mask) {
    for (int64_t row = 0; row < block_.queries.size(); ++row) {
      apply_masks(block_.queries.begin + row, key_range, scores_.at(row, 0));
    }
  }
  return scores_;
}

void Scorer::apply_masks(int64_t query, Range key_range, float* row) const {
  const int64_t seen =
      std::clamp(keys_seen_by(query), key_range.begin, key_range.end) - key_range.begin;
  std::fill(row + seen, row + key_range.size(), -kInfinity);

  const auto offset = [&](const Strides4& strides) {
    return block_.batch * strides[0] + block_.head * strides[1] + query * strides[2] +
           key_range.begin * strides[3];
  };
  if (inputs_.bias) {
    const float* bias = inputs_.bias + offset(problem_.bias);
    if (const int64_t step = problem_.bias[3]; step == 1) {
      add_floats(bias, seen, row);
    } else {
      for (int64_t j = 0; j < seen; ++j) row[j] += bias[j * step];
    }
  }
  if (inputs_.mask) {
    const uint8_t* mask = inputs_.mask + offset(problem_.mask);
    if (const int64_t step = problem_.mask[3]; step == 1) {
      kernels_.hide(mask, seen, row);
    } else {
      for (int64_t j = 0; j < seen; ++j) row[j] -= mask[j * step] == 0 ? kInfinity : 0;
    }
  }
}

const float* Scorer::dropout_factors(int64_t row, Range key_range) const {
  const int64_t others = block_.batch * problem_.other_heads * problem_.queries;
  const uint64_t position = (row_index(row) + others) * problem_.keys + key_range.begin;
  kernels_.dropout_factors(inputs_.random[0], inputs_.random[1] + position, problem_.dropout,
                           key_range.size(), factors_);
  return factors_;
}

}  // namespace impel::cpu
