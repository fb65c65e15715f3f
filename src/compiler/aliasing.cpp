#include "compiler/aliasing.h"

#include "ir/layout.h"
#include "ir/region.h"

namespace impel::compiler {

using namespace ir;

bool may_overwrite(const Value& output, const Value& stored) {
  if (output.shape().elements() != stored.shape().elements() ||
      size_of(output.dtype()) != size_of(stored.dtype())) {
    return false;
  }
  if (output->op == Op::Collective) {
    for (int i = 0; i < std::ssize(output->inputs); ++i) {
      const Value& input = output->inputs[i];
      if (base_of(input) == stored && (i != output.index || !is_whole(input))) return false;
    }
    return true;
  }
  for (size_t i = 0; i < output->inputs.size(); ++i) {
    const Value& input = output->inputs[i];
    if (base_of(input) != stored) continue;
    if (output->op == Op::Put && i == 0 && is_whole(input)) continue;
    if (output->op != Op::Fused || !is_whole(input)) return false;
    // A product reads its operands many times, and is written before the epilogue reads anything.
    const auto& product = region_of(output->attrs).product;
    if (product && (i < 2 || product->output == output.index)) return false;
  }
  return true;
}

}  // namespace impel::compiler
