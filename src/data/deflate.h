#pragma once
#include <cstdint>

namespace impel {

/// No deflated data unpacks to more than this many times its size, which exposes a false header
/// before anything is allocated for it.
inline constexpr int64_t kMaxDeflateRatio = 1032;

}  // namespace impel
