#include "backends/cpu/products/attention.h"

#include <algorithm>
#include <cmath>

#include "base/random_bits.h"
#include "products/each_target.h"
#include "products/harness.h"

namespace impel::cpu {
namespace {

// Weights inherit the absolute error of the scores as a relative one, on top of that of the sums.
constexpr double kEpsilons = 32;

Strides4 dense(int64_t second, int64_t third, int64_t fourth) {
  return {second * third * fourth, third * fourth, fourth, 1};
}

int64_t offset(const Strides4& strides, int64_t a, int64_t b, int64_t c, int64_t d = 0) {
  return a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3];
}

/// Gives it the usual scale and dense operands.
AttentionProblem plain(AttentionProblem p) {
  p.scale = 1 / std::sqrt(static_cast<float>(p.depth));
  p.q = dense(p.queries, p.heads, p.depth);
  p.k = dense(p.keys, p.key_heads, p.depth);
  p.v = dense(p.keys, p.key_heads, p.value_depth);
  p.bias = p.mask = dense(p.heads, p.queries, p.keys);
  return p;
}

/// Random operands, which a test may edit before `check`.
struct Case {
  explicit Case(const AttentionProblem& problem) : p(problem) {}

  void add_bias() { inputs.bias = bias.data(); }

  /// Hides about a third of the keys.
  void add_mask() {
    for (const float x : mask_values.buffer.values()) mask.push_back(x < -0.33 ? 0 : 100 * x + 50);
    inputs.mask = mask.data() + mask_values.origin;
  }

  AttentionProblem p;
  Strided q{Strides4{p.batch, p.queries, p.heads, p.depth}, p.q, 1};
  Strided k{Strides4{p.batch, p.keys, p.key_heads, p.depth}, p.k, 2};
  Strided v{Strides4{p.batch, p.keys, p.key_heads, p.value_depth}, p.v, 3};
  Strided bias{Strides4{p.batch, p.heads, p.queries, p.keys}, p.bias, 4};
  Strided mask_values{Strides4{p.batch, p.heads, p.queries, p.keys}, p.mask, 5};
  std::vector<uint8_t> mask;
  Buffer out_grad = Buffer::random(p.batch * p.queries * p.heads * p.value_depth, 6);
  std::array<int64_t, 2> random{-77, 1234};
  AttentionInputs inputs{.q = q.data(), .k = k.data(), .v = v.data(), .random = random.data()};
};

/// The definition, one query at a time.
class Naive {
 public:
  explicit Naive(const Case& c) : p(c.p), in_(c.inputs), out_grad_(c.out_grad.data()) {
    for (b_ = 0; b_ < p.batch; ++b_) {
      for (h_ = 0; h_ < p.heads; ++h_) {
        for (i_ = 0; i_ < p.queries; ++i_) attend();
      }
    }
  }

  const AttentionProblem& p;
  Expected out{p.batch * p.queries * p.heads * p.value_depth};
  Expected log_sum_exp{p.batch * p.heads * p.queries};
  Expected q_grad{p.batch * p.queries * p.heads * p.depth};
  Expected k_grad{p.batch * p.keys * p.key_heads * p.depth};
  Expected v_grad{p.batch * p.keys * p.key_heads * p.value_depth};

 private:
  int64_t row() const { return (b_ * p.heads + h_) * p.queries + i_; }
  int64_t key_head() const { return h_ / (p.heads / p.key_heads); }
  int64_t query_index() const { return (b_ * p.queries + i_) * p.heads + h_; }
  int64_t key_index(int64_t j) const { return (b_ * p.keys + j) * p.key_heads + key_head(); }
  const float* query() const { return in_.q + offset(p.q, b_, i_, h_); }
  const float* key(int64_t j) const { return in_.k + offset(p.k, b_, j, key_head()); }
  const float* value(int64_t j) const { return in_.v + offset(p.v, b_, j, key_head()); }

  int64_t visible_keys() const {
    const int64_t length = in_.lengths ? std::clamp<int64_t>(in_.lengths[b_], 0, p.keys) : p.keys;
    if (!p.causal) return length;
    return std::clamp<int64_t>(i_ + 1 + (p.from_end ? length - p.queries : 0), 0, length);
  }

  double dropout_factor(int64_t j) const {
    const float draw = random_uniform(in_.random[0], in_.random[1] + row() * p.keys + j);
    return draw < p.dropout ? 0 : 1 / (1.0 - p.dropout);
  }

  /// Empty if the query sees no key.
  std::vector<double> softmax() {
    Expected dots(visible_keys());
    std::vector<double> weights;
    double sum = 0;
    for (int64_t j = 0; j < visible_keys(); ++j) {
      dots.add_dot(j, query(), p.q[3], key(j), p.k[3], p.depth);
      double score = p.scale * dots.values[j];
      if (in_.bias) score += in_.bias[offset(p.bias, b_, h_, i_, j)];
      if (in_.mask && in_.mask[offset(p.mask, b_, h_, i_, j)] == 0) score -= INFINITY;
      sum += weights.emplace_back(std::exp(score));
    }
    log_sum_exp.values[row()] = std::log(sum);
    log_sum_exp.magnitudes[row()] = sum == 0 ? 0 : 1 + std::abs(std::log(sum));
    if (sum == 0) return {};
    for (double& weight : weights) weight /= sum;
    return weights;
  }

  void attend() {
    const std::vector<double> weights = softmax();
    const int64_t count = weights.size();
    const float* const grad = out_grad_ + query_index() * p.value_depth;
    Expected weight_grads(count);
    double mean = 0;
    double mean_magnitude = 0;
    for (int64_t j = 0; j < count; ++j) {
      const double weight = weights[j] * dropout_factor(j);
      out.add_scaled(query_index() * p.value_depth, 1, weight, value(j), p.v[3], p.value_depth);
      v_grad.add_scaled(key_index(j) * p.value_depth, 1, weight, grad, 1, p.value_depth);
      weight_grads.add_dot(j, grad, 1, value(j), p.v[3], p.value_depth);
      mean += weight * weight_grads.values[j];
      mean_magnitude += weight * weight_grads.magnitudes[j];
    }
    for (int64_t j = 0; j < count; ++j) {
      const double factor = p.scale * weights[j];
      const Term score_grad{
          factor * (dropout_factor(j) * weight_grads.values[j] - mean),
          factor * (dropout_factor(j) * weight_grads.magnitudes[j] + mean_magnitude)};
      q_grad.add_scaled(query_index() * p.depth, 1, score_grad, key(j), p.k[3], p.depth);
      k_grad.add_scaled(key_index(j) * p.depth, 1, score_grad, query(), p.q[3], p.depth);
    }
  }

  const AttentionInputs& in_;
  const float* out_grad_;
  int64_t b_ = 0, h_ = 0, i_ = 0;
};

struct Results {
  Results(const Case& c, const Naive& want, int threads)
      : out(want.out.values.size()),
        log_sum_exp(want.log_sum_exp.values.size()),
        q_grad(want.q_grad.values.size()),
        k_grad(want.k_grad.values.size()),
        v_grad(want.v_grad.values.size()) {
    attention(c.p, c.inputs, out.data(), log_sum_exp.data(),
              Workspace(attention_workspace(c.p, threads), threads));
    attention_grad(c.p, c.inputs, out.data(), log_sum_exp.data(), c.out_grad.data(),
                   {q_grad.data(), k_grad.data(), v_grad.data()},
                   Workspace(attention_grad_workspace(c.p, threads), threads));
  }

  Buffer out, log_sum_exp, q_grad, k_grad, v_grad;
};

void check(const Case& c) {
  const Naive want(c);
  on_each_target([&] {
    for (const int threads : kThreadCounts) {
      SCOPED_TRACE(std::to_string(threads) + " threads");
      const Results got(c, want, threads);
      EXPECT_TRUE(matches(got.out, want.out, kEpsilons));
      EXPECT_TRUE(matches(got.log_sum_exp, want.log_sum_exp, kEpsilons));
      EXPECT_TRUE(matches(got.q_grad, want.q_grad, kEpsilons));
      EXPECT_TRUE(matches(got.k_grad, want.k_grad, kEpsilons));
      EXPECT_TRUE(matches(got.v_grad, want.v_grad, kEpsilons));
      if (threads < 3) continue;
      with_lone_workers([&] {
        const Results alone(c, want, threads);
        EXPECT_TRUE(same_bits(alone.out, got.out) && same_bits(alone.q_grad, got.q_grad) &&
                    same_bits(alone.k_grad, got.k_grad) && same_bits(alone.v_grad, got.v_grad));
      });
    }
  });
}

// Sizes are in the order batch, heads, key_heads, queries, keys, depth, value_depth.

TEST(Attention, AwkwardSizes) {
  check(Case(plain({1, 1, 1, 1, 1, 1, 1})));
  check(Case(plain({2, 3, 3, 17, 23, 5, 9})));
  check(Case(plain({1, 2, 2, 33, 70, 64, 64})));
  check(Case(plain({1, 1, 1, 30, 41, 80, 67})));
}

TEST(Attention, SeveralBlocksOfQueriesAndKeys) { check(Case(plain({1, 1, 1, 150, 1030, 3, 4}))); }

TEST(Attention, GroupedHeads) {
  check(Case(plain({2, 6, 2, 39, 75, 16, 8})));
  check(Case(plain({1, 5, 1, 60, 99, 12, 17})));
}

TEST(Attention, Causal) {
  for (const bool from_end : {false, true}) {
    for (const auto& [queries, keys] : {std::pair{131, 131}, {50, 1100}, {170, 60}}) {
      Case c(plain({1, 3, 1, queries, keys, 9, 17}));
      c.p.causal = true;
      c.p.from_end = from_end;
      check(c);
    }
  }
}

TEST(Attention, DecodingNeverUsesKeysBeyondTheLength) {
  const int32_t lengths[] = {1050, 0, 17, -3, 5000};
  for (const int64_t queries : {1, 20}) {
    Case c(plain({5, 2, 1, queries, 1100, 16, 19}));
    c.p.causal = c.p.from_end = true;
    c.inputs.lengths = lengths;
    for (int64_t b = 0; b < c.p.batch; ++b) {
      for (int64_t j = std::max(lengths[b], 0); j < c.p.keys; ++j) {
        c.k.data()[offset(c.p.k, b, j, 0)] = c.v.data()[offset(c.p.v, b, j, 0)] = NAN;
      }
    }
    check(c);
  }
}

TEST(Attention, BiasAndMask) {
  AttentionProblem p = plain({2, 2, 2, 21, 37, 8, 8});
  for (const Strides4& strides : {p.bias, {37, 0, 0, 1}, {0, -21 * 37, 1, 21}, {0, 21, 1, 0}}) {
    p.bias = p.mask = strides;
    Case c(p);
    c.add_bias();
    check(c);
    c.add_mask();
    check(c);
  }
}

TEST(Attention, RowsHiddenWhollyOrForWholeBlocks) {
  Case c(plain({1, 1, 1, 3, 2100, 4, 4}));
  c.add_bias();
  std::fill_n(c.bias.data(), 2100 + 2000, -INFINITY);
  std::fill_n(c.bias.data() + 2 * 2100 + 5, 2100 - 5, -INFINITY);
  check(c);
}

TEST(Attention, StridedOperands) {
  AttentionProblem p = plain({2, 4, 2, 25, 35, 18, 20});
  p.q = {4 * 25 * 18, 18, 25 * 18, 1};
  p.k = {0, 1, 18 * 35, 35};
  p.v = {3, -200, 80, -3};
  check(Case(p));
}

TEST(Attention, Dropout) {
  for (const float rate : {0.3F, 1.0F}) {
    Case c(plain({2, 2, 1, 9, 1100, 4, 6}));
    c.p.dropout = rate;
    check(c);
  }
}

TEST(Attention, LargeScoresDoNotOverflow) {
  // Whole numbers, so that the scores are exact.
  Case c(plain({1, 1, 1, 2, 1100, 1, 3}));
  c.q.data()[0] = 1;
  c.q.data()[1] = -1;
  for (int j = 0; j < 1100; ++j) c.k.data()[j] = 300 + std::floor(j / 50.0F);
  const Naive want(c);
  on_each_target([&] { EXPECT_TRUE(matches(Results(c, want, 1).out, want.out, kEpsilons)); });
}

TEST(Attention, NanReachesTheOutput) {
  for (const auto operand : {&Case::q, &Case::k, &Case::v}) {
    for (const int64_t position : {0, 19}) {
      Case c(plain({1, 2, 2, 20, 1100, 4, 4}));
      c.add_mask();
      (c.*operand).data()[position * 2 * 4 + 1] = NAN;
      const Naive want(c);
      ASSERT_TRUE(std::ranges::any_of(want.out.values, [](double x) { return std::isnan(x); }));
      on_each_target([&] { EXPECT_TRUE(matches(Results(c, want, 2).out, want.out, kEpsilons)); });
    }
  }
}

}  // namespace
}  // namespace impel::cpu
