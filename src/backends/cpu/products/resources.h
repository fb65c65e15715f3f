// What the matrix product, convolution and attention kernels are handed besides their operands.
#pragma once
#include <cstddef>

#include "base/function_ref.h"
#include "base/threads.h"

namespace impel::cpu {

/// Kernels never allocate. The workspace is 64-byte aligned and dirty, and as large as the kernel
/// asked for with the same `threads`.
struct Resources {
  int threads = 1;
  std::byte* workspace = nullptr;
};

/// Told of each finished block of a result, seen as a row-major matrix, by the worker that wrote
/// it and while it is still in cache. The blocks cover the result exactly once, and the kernel
/// never touches a block again, so the epilogue may overwrite it. It may be empty.
using Epilogue = FunctionRef<void(int worker, Range rows, Range columns)>;

}  // namespace impel::cpu
