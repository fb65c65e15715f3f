#pragma once
#include <optional>

#include "ir/node.h"

namespace impel::ir {

/// One line of a fused kernel. Its value is known by its position in `Region::body`.
struct Instruction {
  enum class Kind : uint8_t {
    Load,     ///< The node's input `args[0]`.
    Product,  ///< The result of the region's product.
    Map,
    Reduce,  ///< From a value for each element to one for each row.
    Spread,  ///< And back.
  };

  Kind kind;
  DType dtype;
  bool per_row = false;
  Fn fn = Fn::Copy;
  std::vector<int> args;
};

/// The body of an `Op::Fused` node: straight-line code run at each point of `domain`.
///
/// A "row" is the set of points that differ along the `reduced` axes alone. Inputs are shaped as
/// the domain or, if loaded per row, as the domain with those axes of size 1. Outputs are dense.
struct Region {
  enum class Kind : uint8_t {
    Map,     ///< No reductions.
    Reduce,  ///< Reductions over any axes, with work before and after.
    Row,     ///< Reductions over the last axes, whose results are spread over the row again.
  };

  /// A matmul or convolution of the node's first two inputs, to which the rest is the epilogue.
  struct Product {
    Op op;
    Attrs attrs;
    TensorType type;
    int64_t flops;
    int output;  ///< Where it is written first, to be overwritten by what belongs there.
  };

  Kind kind = Kind::Map;
  Shape domain;
  Axes reduced;
  std::optional<Product> product;
  std::vector<Instruction> body;
  std::vector<int> results;  ///< The instruction behind each output.
  Types types;

  [[nodiscard]] Shape row_shape() const {
    Dims dims = domain.dims();
    for (const int axis : reduced) dims[axis] = 1;
    return dims;
  }
};

[[nodiscard]] inline const Region& region_of(const Attrs& attrs) {
  return *std::get<std::shared_ptr<const Region>>(attrs);
}

}  // namespace impel::ir
