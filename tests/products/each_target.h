#pragma once
#include <gtest/gtest.h>

#include "backends/cpu/simd/dispatch.h"

namespace impel::cpu {

/// A fixture whose tests run once on each SIMD target of this machine.
class EachTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_simd_target(GetParam()); }
  void TearDown() override { use_simd_target(""); }
};

#define IMPEL_TEST_ON_EACH_TARGET(Suite)                                   \
  class Suite : public EachTarget {};                                      \
  INSTANTIATE_TEST_SUITE_P(Simd, Suite, testing::ValuesIn(simd_targets()), \
                           [](const auto& test) { return test.param; })

}  // namespace impel::cpu
