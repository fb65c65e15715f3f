#pragma once
#include "runtime/backend.h"

namespace impel::reference {

/// The oracle: naive loops that keep every f32 intermediate of a program in f64. It holds those in
/// memory of its own, so that it does not depend on the memory plan that it helps to check.
[[nodiscard]] std::unique_ptr<runtime::Backend> make_backend();

}  // namespace impel::reference
