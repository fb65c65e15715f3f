// Attention's forward pass. Each block of queries meets the keys block by block, and keeps a
// running maximum and sum by which it rescales what it has gathered so far.
#include "backends/cpu/products/attention.h"

#include <cmath>

#include "backends/cpu/products/scores.h"

namespace impel::cpu {
namespace {

/// What one query knows of its scores so far.
struct RunningSoftmax {
  float max = -kInfinity;
  float sum = 0;  ///< Of e^(score - max).
};

struct Plan {
  Plan(const AttentionProblem& problem, int threads)
      : score(problem, threads, layout),
        weights_by_values({score.block_queries, problem.value_depth, score.block_keys},
                          {score.score_stride, 1}, head_strides(problem.v)),
        scratch(layout.add<float>(
            std::max(score.queries_by_keys.scratch_floats(), weights_by_values.scratch_floats()),
            score.threads)),
        softmax(layout.add<RunningSoftmax>(score.block_queries, score.threads)) {}

  WorkspaceLayout layout;
  ScorePlan score;
  Gemm weights_by_values;
  Slot<float> scratch;
  Slot<RunningSoftmax> softmax;
};

/// One worker's view of the job.
class Attender {
 public:
  Attender(const Plan& plan, const AttentionInputs& inputs, std::byte* workspace, int worker)
      : plan_(plan),
        scratch_(plan.scratch.in(workspace, worker)),
        softmax_(plan.softmax.in(workspace, worker)),
        scorer_(plan.score, inputs, workspace, worker, scratch_) {}

  /// `out` starts at the block's first query.
  void attend(const QueryBlock& block, Rows out, float* log_sum_exp) {
    const int64_t rows = block.queries.size();
    scorer_.begin(block);
    std::fill_n(softmax_, rows, RunningSoftmax{});
    for_blocks(scorer_.visible_keys(), plan_.score.block_keys, [&](Range keys) {
      const Rows weights = scorer_.scores(keys);
      for (int64_t row = 0; row < rows; ++row) weigh(row, keys, weights.at(row, 0), out.at(row, 0));
      plan_.weights_by_values({.size = {rows, problem_.value_depth, keys.size()},
                               .a = weights.data,
                               .b = scorer_.values().at(keys.begin, 0),
                               .c = out,
                               .accumulate = keys.begin > 0,
                               .scratch = scratch_});
    });
    for (int64_t row = 0; row < rows; ++row) {
      log_sum_exp[scorer_.row_index(row)] = normalise(softmax_[row], out.at(row, 0));
    }
  }

 private:
  /// Turns scores into weights, and brings `out` to the same scale.
  void weigh(int64_t row, Range keys, float* scores, float* out) {
    RunningSoftmax& softmax = softmax_[row];
    const float max = std::max(softmax.max, kernels_.max(scores, keys.size()));
    if (keys.begin > 0 && max > softmax.max) {
      const float factor = std::exp(softmax.max - max);
      softmax.sum *= factor;
      kernels_.scale(out, problem_.value_depth, factor, out);
    }
    softmax.max = max;
    softmax.sum += kernels_.exponentiate(scores, keys.size(), max == -kInfinity ? 0 : max);
    if (problem_.dropout != 0) {
      kernels_.multiply(scorer_.dropout_factors(row, keys), keys.size(), scores);
    }
  }

  /// Returns the logarithm of the sum of the exponentials.
  float normalise(RunningSoftmax softmax, float* out) const {
    if (softmax.sum == 0) {
      std::fill_n(out, problem_.value_depth, 0.0F);
      return -kInfinity;
    }
    kernels_.scale(out, problem_.value_depth, 1 / softmax.sum, out);
    return softmax.max + std::log(softmax.sum);
  }

  const Plan& plan_;
  const AttentionProblem& problem_ = plan_.score.problem;
  const RowKernels& kernels_ = row_kernels();
  float* scratch_;
  RunningSoftmax* softmax_;
  Scorer scorer_;
};

}  // namespace

int64_t attention_workspace(const AttentionProblem& problem, int threads) {
  return Plan(problem, threads).layout.bytes();
}

void attention(const AttentionProblem& problem, const AttentionInputs& inputs, float* out,
               float* log_sum_exp, Resources resources) {
  const Plan plan(problem, resources.threads);
  const int64_t blocks = plan.score.query_blocks;
  const Rows positions{out, problem.heads * problem.value_depth};
  parallel(plan.score.threads, [&](Worker worker) {
    Attender attender(plan, inputs, resources.workspace, worker.index);
    worker.for_tasks(problem.batch * problem.heads * blocks, [&](int64_t task) {
      const QueryBlock block{.batch = task / blocks / problem.heads,
                             .head = task / blocks % problem.heads,
                             .queries = plan.score.queries_at(task % blocks)};
      const int64_t position = block.batch * problem.queries + block.queries.begin;
      attender.attend(block, positions.from(position, block.head * problem.value_depth),
                      log_sum_exp);
    });
  });
}

}  // namespace impel::cpu
