#include "backends/cpu/products/score_rows.h"

#include "backends/cpu/simd/targets.h"

#include "base/random_bits.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/score_rows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
constexpr Tag d;
constexpr int64_t kLanes = hn::MaxLanes(d);
constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// Lanes beyond the end of the row are hidden.
HWY_INLINE hn::Vec<Tag> load_scores(const float* from, int64_t count) {
  if (count >= kLanes) return hn::LoadU(d, from);
  return hn::IfThenElse(hn::FirstN(d, count), load_first(d, from, count), hn::Set(d, kHidden));
}

float max(const float* row, int64_t count) {
  auto most = hn::Set(d, kHidden);
  for (int64_t i = 0; i < count; i += kLanes) most = hn::Max(most, load_scores(row + i, count - i));
  return hn::GetLane(hn::MaxOfLanes(d, most));
}

float exponentiate(float* row, int64_t count, float shift) {
  auto sum = hn::Zero(d);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto weight = vector_exp(d, hn::Sub(load_scores(row + i, count - i), hn::Set(d, shift)));
    store_first(weight, d, row + i, count - i);
    sum = hn::Add(sum, weight);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

void scale(const float* from, int64_t count, float factor, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto product = hn::Mul(load_first(d, from + i, count - i), hn::Set(d, factor));
    store_first(product, d, to + i, count - i);
  }
}

void softmax_grad(const float* weights, int64_t count, float mean, float* grads) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto centred = hn::Sub(load_first(d, grads + i, count - i), hn::Set(d, mean));
    store_first(hn::Mul(load_first(d, weights + i, count - i), centred), d, grads + i, count - i);
  }
}

void multiply(const float* from, int64_t count, float* to) { softmax_grad(from, count, 0, to); }

float dot(const float* a, const float* b, int64_t count) {
  auto sum = hn::Zero(d);
  for (int64_t i = 0; i < count; i += kLanes) {
    sum = hn::MulAdd(load_first(d, a + i, count - i), load_first(d, b + i, count - i), sum);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

void hide(const uint8_t* mask, int64_t count, float* row) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const hn::RebindToSigned<Tag> di;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto hidden = hn::Eq(hn::PromoteTo(di, hn::LoadU(bytes, mask + i)), hn::Zero(di));
    const auto bias = hn::IfThenElseZero(hn::RebindMask(d, hidden), hn::Set(d, kHidden));
    hn::StoreU(hn::Add(hn::LoadU(d, row + i), bias), d, row + i);
  }
  for (; i < count; ++i) row[i] += mask[i] == 0 ? kHidden : 0;
}

void dropout_factors(uint64_t key, uint64_t counter, float rate, int64_t count, float* to) {
  const float kept = 1 / (1 - rate);
  // Left to the compiler, as older versions of Highway cannot multiply 64-bit lanes.
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = random_uniform(key, counter + i) < rate ? 0 : kept;
}

const RowKernels* row_table() {
  static constexpr RowKernels kKernels{max,          exponentiate, scale, multiply,
                                       softmax_grad, dot,          hide,  dropout_factors};
  return &kKernels;
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(row_table);

const RowKernels& row_kernels() { return *HWY_DYNAMIC_DISPATCH(row_table)(); }

}  // namespace impel::cpu
#endif
