// A matrix product on one thread, blocked for the caches. Matmul and attention are made of these.
#pragma once
#include "backends/cpu/products/matrix.h"
#include "backends/cpu/products/tile.h"
#include "base/function_ref.h"
#include "base/threads.h"

namespace impel::cpu {

/// [m, k] x [k, n] -> [m, n]. No size is zero.
struct GemmSize {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
};

struct GemmCall {
  GemmSize size;
  const float* a = nullptr;
  const float* b = nullptr;
  Rows c;
  bool accumulate = false;  ///< Add to `c` instead of overwriting it.
  float* scratch = nullptr;
  /// If set, told once of each finished block of `c`.
  FunctionRef<void(Range rows, Range columns)> finished;
  std::span<const ptrdiff_t> companions;  ///< As in `Resources`.
  /// What the next call will read from memory, to be fetched during this one.
  std::array<std::span<const float>, 2> next;
};

/// The choice of micro-kernel, packing and block sizes for operands of given strides.
class Gemm {
 public:
  /// Suits products of size `largest`, and can compute any that are no larger along any axis.
  Gemm(GemmSize largest, Strides2 a, Strides2 b, Elements elements = Elements::Floats);

  [[nodiscard]] int64_t scratch_floats() const { return packed_a_floats() + packed_b_floats(); }

  void operator()(const GemmCall& call) const;

 private:
  enum class Method {
    Dots,      ///< Both operands are read in place, along k.
    Streamed,  ///< Likewise, but b along its rows, for a product that waits for memory.
    InPlace,   ///< Tiles read b where it lies.
    Packed,    ///< Tiles read b from panels.
  };

  class Fetcher;

  struct Block {
    Range rows;
    Range columns;
    Range depth;
  };

  [[nodiscard]] Method choose_method(GemmSize size) const;
  [[nodiscard]] GemmSize choose_blocks(GemmSize size) const;
  [[nodiscard]] int64_t packed_a_floats() const;
  [[nodiscard]] int64_t packed_b_floats() const;
  void multiply_in_place(const GemmCall& call, const Block& block) const;
  void multiply_by_tiles(const GemmCall& call, const Block& block, Fetcher& fetcher) const;
  template <class Multiply>
  void for_strips(const GemmCall& call, const Block& block, int64_t height,
                  const Multiply& multiply) const;

  const TileKernels* kernels_;
  Elements elements_;
  Strides2 a_;
  Strides2 b_;
  int64_t panel_width_;
  Method method_;
  bool packs_a_;
  GemmSize blocks_;
};

}  // namespace impel::cpu
