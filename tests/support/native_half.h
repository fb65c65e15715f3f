#pragma once

namespace impel::test {

/// The compiler's own f16, which is independent of Impel's. On Arm, GCC 12 has only the older name.
#ifdef __aarch64__
using NativeHalf = __fp16;
#else
using NativeHalf = _Float16;
#endif

}  // namespace impel::test
