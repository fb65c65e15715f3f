// Launches made ready to run. All that can be decided from shapes is decided here, once.
#pragma once
#include <algorithm>
#include <functional>

#include "runtime/backend.h"

namespace impel::cpu {

using compiler::Launch;
using compiler::Operand;
using runtime::Buffers;

/// It may refer to its launch.
struct Kernel {
  int64_t workspace_bytes = 0;
  std::function<void(Buffers buffers, std::byte* workspace)> run;
  std::shared_ptr<runtime::PackedInput> packed;  ///< Null unless it reads one.
  double share_of_flops = 1;                     ///< As `Executable` gives it.
};

using Prepare = Kernel(const Launch& launch, int threads);

// In fused.cpp, product_launches.cpp, attention_launches.cpp, movement.cpp, indexing.cpp,
// ordering.cpp and pooling.cpp.
Prepare prepare_fused;
Prepare prepare_product, prepare_compact_matmul;
Prepare prepare_attention;
Prepare prepare_pad, prepare_concat, prepare_put;
Prepare prepare_gather, prepare_scatter_add;
Prepare prepare_cumsum, prepare_top_k;
Prepare prepare_max_pool, prepare_resample;

template <class T>
[[nodiscard]] T* data_of(const Operand& operand, Buffers buffers) {
  return reinterpret_cast<T*>(runtime::address_of(operand, buffers));
}

/// How many of `threads` are worth waking for about this many `cycles` of work. Starting and
/// joining them costs a few thousand.
[[nodiscard]] inline int threads_worth(int64_t cycles, int threads) {
  constexpr int64_t kLeastShare = 6000;
  return static_cast<int>(std::clamp<int64_t>(cycles / kLeastShare, 1, threads));
}

/// Calls `use` with a zero of the unsigned type that is as wide as `dtype`.
template <class Use>
auto with_bits_of(DType dtype, const Use& use) {
  if (size_of(dtype) == 1) return use(uint8_t{});
  if (size_of(dtype) == 2) return use(uint16_t{});
  return size_of(dtype) == 4 ? use(uint32_t{}) : use(uint64_t{});
}

}  // namespace impel::cpu
