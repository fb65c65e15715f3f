// What the matrix product, convolution and attention kernels are handed besides their operands.
#pragma once
#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "backends/cpu/products/endings.h"
#include "base/function_ref.h"
#include "base/threads.h"

namespace impel::cpu {

/// Kernels never allocate. The workspace is 64-byte aligned and dirty, and as large as the kernel
/// asked for with the same `threads`.
struct Resources {
  int threads = 1;
  std::byte* workspace = nullptr;
  /// How many bytes from the result lie the arrays of its shape that the epilogue will go through.
  /// They are fetched while the multipliers work.
  std::span<const ptrdiff_t> companions;
  /// If either is set, it is all that the epilogue does, and a kernel may do that instead.
  const Ending* ending = nullptr;
  const Requantization* requantization = nullptr;

  /// For a product within this one.
  [[nodiscard]] Resources past(int64_t bytes) const {
    Resources rest = *this;
    rest.workspace += bytes;
    return rest;
  }
};

/// Told of each finished block of a result, seen as a row-major matrix, by the worker that wrote
/// it and while it is still in cache. The blocks cover the result exactly once, and the kernel
/// never touches a block again, so the epilogue may overwrite it. It may be empty.
using Epilogue = FunctionRef<void(int worker, Range rows, Range columns)>;

/// How to put weights, once and for all, in the order in which a kernel reads them.
struct Packing {
  /// Equal forms of the same weights have the same bytes.
  std::string form;
  int64_t floats = 0;
  std::function<void(const void* weights, float* to, int threads)> pack;
};

}  // namespace impel::cpu
