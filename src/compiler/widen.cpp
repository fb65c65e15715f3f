#include <algorithm>

#include "compiler/passes.h"
#include "compiler/views.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

// A thin product would spend more on putting its operands in pairs than it saves.
bool gains_from_bf16(const Node& node) {
  constexpr int64_t kLeastSize = 16;
  if (node.op != Op::Matmul || node.types[0].dtype != DType::BF16) return false;
  const Shape& a = node.inputs[0].shape();
  return a.rank() == 2 && std::min({a[0], a[1], node.types[0].shape[1]}) >= kLeastSize;
}

}  // namespace

Graph widen(const Graph& graph, const Target& target, bool is_mixed) {
  return rewrite(graph, [&](const Node& node, const Values& inputs) -> Values {
    if (std::ranges::count(target.wide_only, node.op) == 0) return {};
    if (is_mixed && target.bf16_matmuls && gains_from_bf16(node)) {
      const Value sums = make(Op::Matmul, inputs, TensorType{DType::F32, node.types[0].shape});
      return {cast(sums, DType::BF16)};
    }
    Values wide = inputs;
    for (Value& input : wide) {
      if (!is_float(input.dtype()) || input.dtype() == DType::F32) continue;
      // Under the views, so that the cast neither transposes nor repeats.
      input = with_base(input, shown_by(input), cast(shown_by(input), DType::F32));
    }
    // Later integer inputs are indices and masks, which keep their types.
    if (!is_float(wide[0].dtype())) wide[0] = cast(wide[0], DType::I64);
    if (wide == inputs) return {};

    Values outputs = rebuild(node, std::move(wide));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = cast(outputs[i], node.types[i].dtype);
    return outputs;
  });
}

}  // namespace impel::compiler
