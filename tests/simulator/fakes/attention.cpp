#include <algorithm>
#include <cmath>

#include "base/random_bits.h"
#include "simulator/fakes/cudnn.h"
#include "simulator/fakes/numbers.h"

namespace impel::simulator {
namespace {

using Call = runtime::AttentionCall;
using Floats = std::vector<float>;

// [batch, length, heads, depth]
struct Heads {
  Array array;
  int64_t length, heads, depth;
  Call::Strides strides{length * heads * depth, heads* depth, depth};

  [[nodiscard]] int64_t at(int64_t batch, int64_t position, int64_t head) const {
    return batch * strides.batch + position * strides.sequence + head * strides.head;
  }

  [[nodiscard]] Floats read(int64_t batch, int64_t head) const {
    Floats rows(length * depth);
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      rows[i] = array[at(batch, i / depth, head) + i % depth];
    }
    return rows;
  }

  /// What cuDNN leaves in the rows of the padding is not safe to read.
  void write(int64_t batch, int64_t head, const Floats& rows, int64_t valid) const {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      array.set(at(batch, i / depth, head) + i % depth, i / depth < valid ? rows[i] : NAN);
    }
  }
};

class Attention {
 public:
  Attention(const Call& call, DType dtype, std::span<void* const> operands)
      : call_(call), dtype_(dtype), operands_(operands.begin(), operands.end()) {}

  [[nodiscard]] Heads heads_of(Call::Operand operand) const {
    const Array array{operands_[operand], dtype_};
    const Call& c = call_;
    switch (operand) {
      case Call::kQ: return {array, c.queries, c.heads, c.depth, c.q};
      case Call::kK: return {array, c.keys, c.key_heads, c.depth, c.k};
      case Call::kV: return {array, c.keys, c.key_heads, c.value_depth, c.v};
      case Call::kQGrad: return {array, c.queries, c.heads, c.depth};
      case Call::kKGrad: return {array, c.keys, c.key_heads, c.depth};
      case Call::kVGrad: return {array, c.keys, c.key_heads, c.value_depth};
      default: return {array, c.queries, c.heads, c.value_depth};
    }
  }

  void operator()() const {
    for (int64_t batch = 0; batch < call_.batch; ++batch) {
      for (int64_t key_head = 0; key_head < call_.key_heads; ++key_head) {
        Group group = group_of(batch, key_head);
        const int64_t sharing = call_.heads / call_.key_heads;
        for (int64_t head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
          call_.backward ? backward(group, head) : forward(group, head);
        }
        if (!call_.backward) continue;
        heads_of(Call::kKGrad).write(batch, key_head, group.k_grad, group.keys);
        heads_of(Call::kVGrad).write(batch, key_head, group.v_grad, group.keys);
      }
    }
  }

 private:
  // One head of keys and values in one sample, with the lengths before the padding.
  struct Group {
    int64_t batch, queries, keys;
    Floats k, v, k_grad, v_grad;
  };

  [[nodiscard]] int64_t length_of(Call::Operand lengths, int64_t batch, int64_t most) const {
    if (!call_.padded) return most;
    const int64_t length = static_cast<const int32_t*>(operands_[lengths])[batch];
    if (length < 1 || length > most) {
      refuse(cudaErrorLaunchFailure, "attention has a length of {} out of {}", length, most);
    }
    return length;
  }

  [[nodiscard]] Group group_of(int64_t batch, int64_t key_head) const {
    return {batch,
            length_of(Call::kQueryLengths, batch, call_.queries),
            length_of(Call::kKeyLengths, batch, call_.keys),
            heads_of(Call::kK).read(batch, key_head),
            heads_of(Call::kV).read(batch, key_head),
            Floats(call_.keys * call_.depth),
            Floats(call_.keys * call_.value_depth)};
  }

  // The lower right corner is that of the lengths, not of the padded scores.
  [[nodiscard]] int64_t keys_seen(const Group& group, int64_t query) const {
    if (call_.causal == Call::Causal::No) return group.keys;
    const int64_t shift = call_.causal == Call::Causal::TopLeft ? 0 : group.keys - group.queries;
    return std::clamp<int64_t>(query + shift + 1, 0, group.keys);
  }

  // Masked keys are weighed by zero, not skipped, so a value that is not finite spreads.
  [[nodiscard]] Floats scores_of(const Group& group, const float* q, int64_t query) const {
    Floats scores(call_.keys, -INFINITY);
    for (int64_t key = 0; key < keys_seen(group, query); ++key) {
      scores[key] = call_.scale * dot(q, &group.k[key * call_.depth], call_.depth);
    }
    return scores;
  }

  [[nodiscard]] int64_t row_of(const Group& group, int64_t head, int64_t query) const {
    return (group.batch * call_.heads + head) * call_.queries + query;
  }

  [[nodiscard]] float kept(int64_t row, int64_t key) const {
    if (call_.dropout == 0) return 1;
    const auto word = [&](int operand) {
      return *static_cast<const uint64_t*>(operands_[operand]);
    };
    const uint64_t stream = random_bits(word(Call::kSeed), word(Call::kOffset));
    return random_uniform(stream, row * call_.keys + key) < call_.dropout ? 0
                                                                          : 1 / (1 - call_.dropout);
  }

  // The weights go to the tensor cores in the operands' type.
  [[nodiscard]] float rounded(float x) const {
    return dtype_ == DType::BF16 ? widen_bf16(narrow_bf16(x)) : widen_f16(narrow_f16(x));
  }

  void forward(const Group& group, int64_t head) const {
    const int64_t width = call_.value_depth;
    const Floats q = heads_of(Call::kQ).read(group.batch, head);
    Floats out(call_.queries * width);
    for (int64_t query = 0; query < call_.queries; ++query) {
      const Floats scores = scores_of(group, &q[query * call_.depth], query);
      const int64_t row = row_of(group, head, query);
      const float top = std::ranges::max(scores);
      float sum = 0;
      for (const float score : scores) sum += std::exp(score - top);
      for (int64_t key = 0; key < call_.keys; ++key) {
        const float weight = rounded(std::exp(scores[key] - top)) * kept(row, key) / sum;
        add_scaled(&out[query * width], &group.v[key * width], weight, width);
      }
      static_cast<float*>(operands_[Call::kStats])[row] =
          query < group.queries ? top + std::log(sum) : NAN;
    }
    heads_of(Call::kOut).write(group.batch, head, out, group.queries);
  }

  void backward(Group& group, int64_t head) const {
    const int64_t depth = call_.depth;
    const int64_t width = call_.value_depth;
    const Floats q = heads_of(Call::kQ).read(group.batch, head);
    const Floats out = heads_of(Call::kOut).read(group.batch, head);
    const Floats out_grad = heads_of(Call::kOutGrad).read(group.batch, head);
    Floats q_grad(q.size());
    for (int64_t query = 0; query < group.queries; ++query) {
      const Floats scores = scores_of(group, &q[query * depth], query);
      const int64_t row = row_of(group, head, query);
      const float* grad = &out_grad[query * width];
      const float mean = dot(grad, &out[query * width], width);
      for (int64_t key = 0; key < call_.keys; ++key) {
        const float weight =
            std::exp(scores[key] - static_cast<const float*>(operands_[Call::kStats])[row]);
        const float weight_grad = kept(row, key) * dot(grad, &group.v[key * width], width);
        const float score_grad = rounded(weight * (weight_grad - mean)) * call_.scale;
        add_scaled(&group.v_grad[key * width], grad, rounded(weight * kept(row, key)), width);
        add_scaled(&q_grad[query * depth], &group.k[key * depth], score_grad, depth);
        add_scaled(&group.k_grad[key * depth], &q[query * depth], score_grad, depth);
      }
    }
    heads_of(Call::kQGrad).write(group.batch, head, q_grad, group.queries);
  }

  Call call_;
  DType dtype_;
  std::vector<void*> operands_;
};

const char* why_no_backward(const Call& call) {
  const int64_t deepest = knobs().architecture == 90 ? 256 : 128;
  if (std::max(call.depth, call.value_depth) > deepest) return "the heads are too deep";
  return call.queries == 1 && call.keys == 1 ? "there is one query and one key" : nullptr;
}

}  // namespace

const char* check(const runtime::LibraryCall& call, const Call& attention) {
  const Call& c = attention;
  require(call.dtype == DType::BF16 || call.dtype == DType::F16, "attention needs 16-bit floats");
  require(std::min({c.batch, c.heads, c.key_heads, c.queries, c.keys, c.depth, c.value_depth}) > 0,
          "attention is empty");
  require(c.heads % c.key_heads == 0, "{} heads cannot share {}", c.heads, c.key_heads);
  require(c.depth % 8 == 0 && c.value_depth % 8 == 0 && std::max(c.depth, c.value_depth) <= 256,
          "depths must be multiples of 8 up to 256, not {} and {}", c.depth, c.value_depth);
  for (const Call::Strides& strides : {c.q, c.k, c.v}) {
    for (const int64_t stride : {strides.batch, strides.sequence, strides.head}) {
      require(stride > 0 && stride % 8 == 0, "a stride of {} is no positive multiple of 8", stride);
    }
  }
  require(c.dropout >= 0 && c.dropout < 1, "dropout of {} is out of range", c.dropout);
  if (knobs().refusal == (c.backward ? Refusal::AttentionBackward : Refusal::AttentionForward)) {
    return "it is set to refuse this pass";
  }
  if (knobs().architecture < 80) return "attention needs sm_80";
  if (c.causal == Call::Causal::BottomRight && (c.dropout > 0 || c.queries > c.keys)) {
    return "a diagonal from the lower right allows no dropout, nor more queries than keys";
  }
  return c.backward ? why_no_backward(c) : nullptr;
}

Work work_of(const runtime::LibraryCall& call, const Call& attention,
             std::span<void* const> operands) {
  const Attention work(attention, call.dtype, operands.first(Call::kOperands));
  Operands checked;
  const auto add = [&](const char* name, Call::Operand operand, bool written) {
    const Heads x = work.heads_of(operand);
    const int64_t elements = x.at(attention.batch - 1, x.length - 1, x.heads - 1) + x.depth;
    checked.add(name, operands[operand], 2 * elements, written);
  };
  add("q", Call::kQ, false);
  add("k", Call::kK, false);
  add("v", Call::kV, false);
  add("the output", Call::kOut, !attention.backward);
  checked.add("the statistics", operands[Call::kStats],
              4 * attention.batch * attention.heads * attention.queries, !attention.backward);
  if (attention.padded) {
    checked.add("the queries' lengths", operands[Call::kQueryLengths], 4 * attention.batch, false);
    checked.add("the keys' lengths", operands[Call::kKeyLengths], 4 * attention.batch, false);
  }
  if (attention.dropout > 0) {
    checked.add("the seed", operands[Call::kSeed], 8, false);
    checked.add("the offset", operands[Call::kOffset], 8, false);
  }
  if (attention.backward) {
    add("the output's gradient", Call::kOutGrad, false);
    add("q's gradient", Call::kQGrad, true);
    add("k's gradient", Call::kKGrad, true);
    add("v's gradient", Call::kVGrad, true);
  }
  return checked.used_by(work);
}

}  // namespace impel::simulator
