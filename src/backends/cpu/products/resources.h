// What the matrix product, convolution and attention kernels are handed besides their operands.
#pragma once
#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "base/threads.h"

namespace impel::cpu {

/// The commonest epilogue: a bias for each column, and then bounds, which keep a NaN.
struct Ending {
  const float* bias = nullptr;
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
};

/// Kernels never allocate. The workspace is 64-byte aligned and dirty, and as large as the kernel
/// asked for with the same `threads`.
struct Resources {
  int threads = 1;
  std::byte* workspace = nullptr;
  /// How many bytes from the result lie the arrays of its shape that the epilogue will go through.
  /// They are fetched while the multipliers work.
  std::span<const ptrdiff_t> companions;
  /// If set, it is all that the epilogue does, and a kernel may do that in registers instead.
  const Ending* ending = nullptr;

  /// For a product of narrow elements within this one, whose tiles have no ending.
  [[nodiscard]] Resources past(int64_t bytes) const {
    return {threads, workspace + bytes, companions};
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
