#include "ir/cost.h"

#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::ir {

Cost cost_of(const Node& node) {
  // It is nearly always done in place.
  if (node.op == Op::Put) return {.bytes = 2 * node.inputs[1].type().bytes()};
  Cost cost;
  if (const auto flops = record(node.op).flops; flops != nullptr) cost.flops = flops(node);
  for (const TensorType& type : node.types) cost.bytes += type.bytes();
  for (const Value& input : node.inputs) {
    const Op base = base_of(input)->op;
    if (base == Op::Constant || base == Op::Iota) continue;
    // A gather reads no more of its table than it writes.
    const bool table = node.op == Op::Gather && &input == node.inputs.data();
    cost.bytes += table ? node.types[0].bytes()
                        : layout_of(input).distinct_elements() * size_of(input.dtype());
  }
  return cost;
}

}  // namespace impel::ir
