#pragma once
#include "runtime/backend.h"

namespace impel::cpu {

/// For the SIMD target now in use.
[[nodiscard]] std::unique_ptr<runtime::Backend> make_backend(int threads);

}  // namespace impel::cpu
