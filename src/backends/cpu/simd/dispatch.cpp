#include "backends/cpu/simd/dispatch.h"

#include "backends/cpu/simd/targets.h"

#include <hwy/targets.h>

#include <atomic>

#include "base/fail.h"

namespace impel::cpu {
namespace {

/// Zero while the best target is in use.
std::atomic<int64_t> forced_target = 0;

/// Detected once, because Highway reports only the forced target after a switch.
const std::vector<int64_t>& usable_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::string name_of(int64_t target) {
  if (target == HWY_AVX3) return "avx512";
  if (target == HWY_AVX2) return "avx2";
  return target == HWY_SCALAR ? "portable" : "neon";
}

int64_t target_named(std::string_view name) {
  for (const int64_t target : usable_targets()) {
    if (name_of(target) == name) return target;
  }
  fail("the SIMD target '{}' cannot run on this machine", name);
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const int64_t target : usable_targets()) names.push_back(name_of(target));
  return names;
}

std::string simd_target() {
  const int64_t forced = forced_target;
  return name_of(forced != 0 ? forced : usable_targets().front());
}

void use_simd_target(std::string_view name) {
  forced_target = name.empty() ? 0 : target_named(name);
  hwy::SetSupportedTargetsForTest(forced_target);
}

}  // namespace impel::cpu
