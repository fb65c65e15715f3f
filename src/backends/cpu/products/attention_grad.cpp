// Attention's backward pass. It computes each block of weights again from the scores and the saved
// log-sum-exp. With P the weights and dO the gradient of the output O:
//   dV = P' dO     dS = P (dO V' - rowsum(dO O))     dQ = scale dS K     dK = scale dS' Q
#include "backends/cpu/products/attention.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/scores.h"

namespace impel::cpu {
namespace {

/// Into how many parts the query blocks that share a key head are cut. Each part but the first
/// needs its own copy of dK and dV, so there are several only if threads would idle otherwise.
int64_t choose_parts(const ScorePlan& plan) {
  const AttentionProblem& problem = plan.problem;
  const int64_t blocks = problem.heads / problem.key_heads * plan.query_blocks;
  return std::clamp<int64_t>(plan.threads / (problem.batch * problem.key_heads), 1, blocks);
}

struct Plan {
  Plan(const AttentionProblem& attention, int threads)
      : problem(attention), score(problem, threads, layout) {}

  const AttentionProblem& problem;
  WorkspaceLayout layout;
  ScorePlan score;
  int64_t parts = choose_parts(score);
  int64_t key_heads = problem.batch * problem.key_heads;

  Strides2 scores{score.score_stride, 1};
  Strides2 out{problem.heads * problem.value_depth, 1};
  Gemm to_weight_grads{{score.block_queries, score.block_keys, problem.value_depth},
                       out,
                       head_strides(problem.v).transposed()};
  Gemm to_query_grads{
      {score.block_queries, problem.depth, score.block_keys}, scores, head_strides(problem.k)};
  Gemm to_key_grads{{score.block_keys, problem.depth, score.block_queries},
                    scores.transposed(),
                    {problem.depth, 1}};
  Gemm to_value_grads{
      {score.block_keys, problem.value_depth, score.block_queries}, scores.transposed(), out};

  Slot<float> scratch =
      layout.add<float>(std::max({score.queries_by_keys.scratch_floats(),
                                  to_weight_grads.scratch_floats(), to_query_grads.scratch_floats(),
                                  to_key_grads.scratch_floats(), to_value_grads.scratch_floats()}),
                        score.threads);
  Slot<float> weight_grads = layout.add<float>(score.block_queries * scores.row, score.threads);
  Slot<float> means = layout.add<float>(score.block_queries, score.threads);
  Slot<float> partial_grads = layout.add<float>(
      problem.keys * (problem.depth + problem.value_depth), (parts - 1) * key_heads);
};

struct Operands {
  const AttentionInputs& inputs;
  const float* out;
  const float* log_sum_exp;
  const float* out_grad;
  AttentionGrads grads;
  std::byte* workspace;
};

/// Those of one key head.
struct KeyGrads {
  Rows k;
  Rows v;
};

/// Where part `part` sums the gradients of key head `index` of [batch, key_heads].
KeyGrads key_grads(const Plan& plan, const Operands& operands, int64_t index, int64_t part) {
  const AttentionProblem& problem = plan.problem;
  if (part > 0) {
    float* k = plan.partial_grads.in(operands.workspace, (part - 1) * plan.key_heads + index);
    return {{k, problem.depth}, {k + problem.keys * problem.depth, problem.value_depth}};
  }
  const auto head = [&](float* grads, int64_t depth) {
    return Rows{grads, problem.key_heads * depth}.from(index / problem.key_heads * problem.keys,
                                                       index % problem.key_heads * depth);
  };
  return {head(operands.grads.k, problem.depth), head(operands.grads.v, problem.value_depth)};
}

void clear(Rows matrix, Range rows, int64_t columns) {
  for (int64_t i = rows.begin; i < rows.end; ++i) std::fill_n(matrix.at(i, 0), columns, 0.0F);
}

/// One worker's view of the job.
class Differentiator {
 public:
  Differentiator(const Plan& plan, const Operands& operands, int worker)
      : plan_(plan),
        operands_(operands),
        scratch_(plan.scratch.in(operands.workspace, worker)),
        weight_grads_{plan.weight_grads.in(operands.workspace, worker), plan.scores.row},
        means_(plan.means.in(operands.workspace, worker)),
        scorer_(plan.score, operands.inputs, operands.workspace, worker, scratch_) {}

  /// `index` is that of a key head in [batch, key_heads].
  void differentiate(int64_t index, int64_t part) {
    key_grads_ = key_grads(plan_, operands_, index, part);
    keys_begun_ = 0;
    const int64_t group = problem_.heads / problem_.key_heads;
    const int64_t blocks = plan_.score.query_blocks;
    const Range turns = part_of(group * blocks, part, plan_.parts);
    for (int64_t turn = turns.begin; turn < turns.end; ++turn) {
      differentiate({.batch = index / problem_.key_heads,
                     .head = index % problem_.key_heads * group + turn / blocks,
                     .queries = plan_.score.queries_at(turn % blocks)});
    }
    begin_keys(problem_.keys);
  }

 private:
  /// Zeroes the gradients of the keys below `end` that nothing has written yet.
  void begin_keys(int64_t end) {
    clear(key_grads_.k, {keys_begun_, end}, problem_.depth);
    clear(key_grads_.v, {keys_begun_, end}, problem_.value_depth);
    keys_begun_ = std::max(keys_begun_, end);
  }

  void differentiate(const QueryBlock& block) {
    const int64_t rows = block.queries.size();
    const int64_t position = block.batch * problem_.queries + block.queries.begin;
    const int64_t column = block.head * problem_.value_depth;
    const Matrix out = Matrix{operands_.out, plan_.out}.from(position, column);
    const Matrix out_grad = Matrix{operands_.out_grad, plan_.out}.from(position, column);
    const Rows q_grad = Rows{operands_.grads.q, problem_.heads * problem_.depth}.from(
        position, block.head * problem_.depth);

    scorer_.begin(block);
    if (scorer_.visible_keys().size() == 0) return clear(q_grad, {0, rows}, problem_.depth);
    for (int64_t row = 0; row < rows; ++row) {
      means_[row] = kernels_.dot(out.at(row, 0), out_grad.at(row, 0), problem_.value_depth);
    }
    for_blocks(scorer_.visible_keys(), plan_.score.block_keys,
               [&](Range keys) { add_block(rows, keys, out_grad.data, q_grad); });
    for (int64_t row = 0; row < rows; ++row) {
      kernels_.scale(q_grad.at(row, 0), problem_.depth, problem_.scale, q_grad.at(row, 0));
    }
  }

  void add_block(int64_t rows, Range keys, const float* out_grad, Rows q_grad) {
    // The first queries to meet some keys overwrite their gradients, which spares a pass.
    const bool met_before = keys.begin < keys_begun_;
    if (met_before) begin_keys(keys.end);
    keys_begun_ = std::max(keys_begun_, keys.end);

    const Rows weights = scorer_.scores(keys);
    plan_.to_weight_grads({{rows, keys.size(), problem_.value_depth},
                           out_grad,
                           scorer_.values().at(keys.begin, 0),
                           weight_grads_,
                           false,
                           scratch_});
    for (int64_t row = 0; row < rows; ++row) {
      through_softmax(row, keys, weights.at(row, 0), weight_grads_.at(row, 0));
    }
    plan_.to_value_grads({{keys.size(), problem_.value_depth, rows},
                          weights.data,
                          out_grad,
                          key_grads_.v.from(keys.begin, 0),
                          met_before,
                          scratch_});
    plan_.to_key_grads({{keys.size(), problem_.depth, rows},
                        weight_grads_.data,
                        scorer_.scaled_queries(),
                        key_grads_.k.from(keys.begin, 0),
                        met_before,
                        scratch_});
    plan_.to_query_grads({{rows, problem_.depth, keys.size()},
                          weight_grads_.data,
                          scorer_.keys().at(keys.begin, 0),
                          q_grad,
                          keys.begin > 0,
                          scratch_});
  }

  /// Turns scores into the weights after dropout, and their gradients into those of the scores.
  void through_softmax(int64_t row, Range keys, float* scores, float* grads) {
    const float log_sum = operands_.log_sum_exp[scorer_.row_index(row)];
    kernels_.exponentiate(scores, keys.size(), log_sum == -kInfinity ? 0 : log_sum);
    const float* factors = problem_.dropout != 0 ? scorer_.dropout_factors(row, keys) : nullptr;
    if (factors) kernels_.multiply(factors, keys.size(), grads);
    kernels_.softmax_grad(scores, keys.size(), means_[row], grads);
    if (factors) kernels_.multiply(factors, keys.size(), scores);
  }

  const Plan& plan_;
  const AttentionProblem& problem_ = plan_.problem;
  const Operands& operands_;
  const RowKernels& kernels_ = row_kernels();
  float* scratch_;
  Rows weight_grads_;
  float* means_;  ///< For each query, the weighted mean of its weights' gradients.
  Scorer scorer_;
  KeyGrads key_grads_;
  int64_t keys_begun_ = 0;
};

/// Adds the other parts to the first, always in the same order.
void combine(const Plan& plan, const Operands& operands, Range keys) {
  for (int64_t index = 0; index < plan.key_heads; ++index) {
    const KeyGrads total = key_grads(plan, operands, index, 0);
    for (int64_t part = 1; part < plan.parts; ++part) {
      const KeyGrads partial = key_grads(plan, operands, index, part);
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        add_floats(partial.k.at(key, 0), plan.problem.depth, total.k.at(key, 0));
        add_floats(partial.v.at(key, 0), plan.problem.value_depth, total.v.at(key, 0));
      }
    }
  }
}

}  // namespace

int64_t attention_grad_workspace(const AttentionProblem& problem, int threads) {
  return Plan(problem, threads).layout.bytes();
}

void attention_grad(const AttentionProblem& problem, const AttentionInputs& inputs,
                    const float* out, const float* log_sum_exp, const float* out_grad,
                    AttentionGrads grads, Resources resources) {
  const Plan plan(problem, resources.threads);
  const Operands operands{inputs, out, log_sum_exp, out_grad, grads, resources.workspace};
  parallel(plan.score.threads, [&](Worker worker) {
    Differentiator differentiator(plan, operands, worker.index);
    const Range tasks = worker.share(plan.key_heads * plan.parts);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      differentiator.differentiate(task / plan.parts, task % plan.parts);
    }
    if (plan.parts == 1) return;
    worker.barrier();
    combine(plan, operands, worker.share(problem.keys));
  });
}

}  // namespace impel::cpu
