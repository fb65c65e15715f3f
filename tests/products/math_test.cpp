#include "backends/cpu/simd/targets.h"

#include <bit>
#include <cmath>
#include <map>
#include <span>

#include "impel/error.h"
#include "products/each_target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/math_test.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {

/// Replaces `values`, which fill whole vectors, by the function called `name` of them.
void apply_function(std::string_view name, std::span<float> values) {
  const hn::ScalableTag<float> d;
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, &values[i]);
    if (name == "exp") hn::StoreU(vector_exp(d, x), d, &values[i]);
    if (name == "log") hn::StoreU(vector_log(d, x), d, &values[i]);
    if (name == "tanh") hn::StoreU(vector_tanh(d, x), d, &values[i]);
    if (name == "erf") hn::StoreU(vector_erf(d, x), d, &values[i]);
  }
}

size_t vector_lanes() { return hn::Lanes(hn::ScalableTag<float>()); }

}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {
namespace {

HWY_EXPORT(apply_function);
HWY_EXPORT(vector_lanes);

using Limits = std::numeric_limits<float>;

/// Edge cases of both signs, and a sweep over all bit patterns.
std::vector<float> arguments() {
  std::vector<float> values;
  for (const float edge : {0.0F, Limits::denorm_min(), Limits::min(), 0.625F, 1.0F, 4.0F, 10.0F,
                           87.3365F, 88.7228F, 88.7229F, 89.0F, 103.9F, 104.0F, 200.0F, 1e4F,
                           Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    for (const float x : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, 2 * edge)}) {
      values.insert(values.end(), {x, -x});
    }
  }
  for (uint32_t i = 0; values.size() < 1 << 17; ++i) {
    values.push_back(std::bit_cast<float>(i * 0x9e3779b9));
  }
  return values;
}

bool within_two_ulp(float got, double want) {
  const auto rounded = static_cast<float>(want);
  if (std::isnan(want)) return std::isnan(got);
  if (std::signbit(got) != std::signbit(rounded)) return false;
  if (std::isinf(rounded) || want == 0) return got == rounded;
  const int exponent = std::max(std::ilogb(want), Limits::min_exponent - 1);
  return std::abs(got - want) <= 2 * std::ldexp(1.0, exponent - 23);
}

void expect_accurate(std::string_view name, double (*exact)(double)) {
  static const std::vector<float> x = arguments();
  on_each_target([&] {
    std::vector<float> y = x;
    HWY_DYNAMIC_DISPATCH(apply_function)(name, y);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(within_two_ulp(y[i], exact(x[i]))) << name << "(" << x[i] << ") gave " << y[i];
    }
  });
}

TEST(Math, Exp) { expect_accurate("exp", std::exp); }
TEST(Math, Log) { expect_accurate("log", std::log); }
TEST(Math, Tanh) { expect_accurate("tanh", std::tanh); }
TEST(Math, Erf) { expect_accurate("erf", std::erf); }

TEST(Dispatch, RunsTheChosenTarget) {
  const std::map<std::string, size_t> lanes{
      {"avx512", 16}, {"avx2", 8}, {"neon", 4}, {"portable", 1}};
  for (const std::string& target : simd_targets()) {
    use_simd_target(target);
    EXPECT_EQ(simd_target(), target);
    EXPECT_EQ(HWY_DYNAMIC_DISPATCH(vector_lanes)(), lanes.at(target));
  }
  use_simd_target("");
  EXPECT_EQ(simd_target(), simd_targets().front());
  EXPECT_EQ(HWY_DYNAMIC_DISPATCH(vector_lanes)(), lanes.at(simd_target()));
}

TEST(Dispatch, RefusesAnUnknownTarget) {
  EXPECT_THROW(use_simd_target("mmx"), Error);
  EXPECT_EQ(simd_target(), simd_targets().front());
}

}  // namespace
}  // namespace impel::cpu
#endif
