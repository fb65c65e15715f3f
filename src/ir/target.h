#pragma once
#include <string>
#include <vector>

#include "ir/attributes.h"

namespace impel::ir {

/// All that the passes know of a device. It is plain data, so they run for one that is not there.
struct Target {
  /// Tells apart all targets whose programs differ.
  std::string name;
  int64_t memory_bytes = 0;
  int64_t cache_bytes = 0;  ///< Of the last level, or 0 if that is not known.
  /// Of each buffer in the arena.
  int64_t alignment = 64;

  /// Whether the graph is to be run as it was written, with no optimisation, no fusion and nothing
  /// done in place. An oracle should share little with what it checks.
  bool literal = false;

  /// The composites that it runs whole. The others are decomposed.
  std::vector<Op> composites;
  /// The ops that it has for f32 and i64 alone, to which other types are widened.
  std::vector<Op> wide_only;
  /// The products that can take a map kernel as their epilogue.
  std::vector<Op> epilogues;
  /// The longest row that a row kernel can hold on to.
  int64_t longest_row = 0;
  /// The most nodes in one fused kernel, which bounds its operands and keeps fusion linear.
  size_t most_fused = 96;
  /// Whether a product is fast only if its rows are whole multiples of 16 bytes.
  bool tensor_cores = false;
  /// Whether a launch is so dear that updates had better wait for one another, and share one.
  bool joins_updates = false;
  /// Whether a library makes the products, so that most epilogues take a kernel of their own.
  bool library_products = false;
  /// Whether it can gather from a view that is not dense.
  bool strided_gathers = false;
  /// Whether, though `Matmul` is wide only, it can sum products of bf16 matrices into f32.
  bool bf16_matmuls = false;
};

}  // namespace impel::ir
