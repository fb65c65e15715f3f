#pragma once
#include <gtest/gtest.h>

#include "backends/cpu/simd/dispatch.h"

namespace impel::cpu {

/// Runs `check` once on each SIMD target of this machine.
template <class Check>
void on_each_target(const Check& check) {
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    use_simd_target(target);
    check();
  }
  use_simd_target("");
}

}  // namespace impel::cpu
