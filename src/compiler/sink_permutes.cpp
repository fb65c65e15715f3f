#include <algorithm>

#include "compiler/passes.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

// A permuted input has to be read through strides anyway, so only computed values set a layout.
bool sets_layout(const Value& x) { return x->op == Op::Permute && is_computed(base_of(x)->op); }

// A reshape that only splits and joins neighbouring axes can be made before the permute instead.
Value reshape_before_permute(const Value& x, const Shape& shape) {
  const Value& stored = x->inputs[0];
  const auto layout = Layout::dense(stored.shape()).permuted(x->get<Axes>()).reshaped(shape);
  if (!layout) return {};
  Axes order = axes_between(0, shape.rank());
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return layout->strides[axis]; });
  return permute(reshape(stored, permuted(shape.dims(), order)), inverse(order));
}

// The attributes of `node` for inputs from which the permute `order` has been taken off.
std::optional<Attrs> attrs_before_permute(const Node& node, const Axes& order) {
  switch (node.op) {
    case Op::Map: return node.attrs;
    case Op::Concat: return AxisAttrs{order[node.get<AxisAttrs>().axis]};
    case Op::Reduce: {
      ReduceAttrs reduce = node.get<ReduceAttrs>();
      reduce.axes = permuted(order, reduce.axes);
      std::ranges::sort(reduce.axes);
      return reduce;
    }
    case Op::Slice:
    case Op::Pad: {
      const auto& window = node.get<WindowAttrs>();
      const Axes undo = inverse(order);
      return WindowAttrs{permuted(window.shape.dims(), undo), permuted(window.start, undo),
                         permuted(window.step, undo), window.fill};
    }
    default: return std::nullopt;
  }
}

Value sink(const Node& node, Values inputs) {
  const auto leader = std::ranges::find_if(inputs, sets_layout);
  // An update is written over its variable, so it had better keep that variable's layout.
  if (leader == inputs.end() || node.phase == Phase::Update) return {};
  if (node.op == Op::Reshape) return reshape_before_permute(*leader, node.types[0].shape);

  const Axes order = (*leader)->get<Axes>();
  std::optional<Attrs> attrs = attrs_before_permute(node, order);
  if (!attrs) return {};
  for (Value& input : inputs) input = permute(input, inverse(order));
  return permute(make(node.op, std::move(inputs), *std::move(attrs)), order);
}

}  // namespace

Graph sink_permutes(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Values& inputs) {
    const Value sunk = sink(node, inputs);
    return sunk ? Values{sunk} : Values{};
  });
}

}  // namespace impel::compiler
