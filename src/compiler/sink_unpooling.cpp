// The gradient of max pooling scatters a small tensor into a large one that is mostly zeros. What
// comes next is usually a ReLU's mask and a bias's sum, and both can be had from the small one.
#include <algorithm>
#include <optional>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "compiler/views.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

bool is_zero(const Value& x) { return is_constant(x) && x->get<ConstantAttrs>().value == Number(); }

// A pooling's gradient, in the pooling's own shapes.
struct Unpooling {
  Value scatter;
  NodePtr pool;

  [[nodiscard]] Value small() const { return reshape(scatter->inputs[0], pool->types[0].shape); }
};

std::optional<Unpooling> as_unpooling(const Value& x) {
  const Value scatter = past_reshape(x);
  if (scatter->op != Op::ScatterAdd) return std::nullopt;
  const NodePtr pool = past_reshape(scatter->inputs[1]).node;
  if (pool->op != Op::MaxPool || pool->inputs[0].shape() != x.shape()) return std::nullopt;
  return Unpooling{scatter, pool};
}

// where(x <= 0, 0, unpool(g)) is unpool(where(pool(x) <= 0, 0, g)), since g lands on the maxima.
Value mask_first(const Values& in) {
  const Value& hidden = in[0];
  const auto unpooling = as_unpooling(in[2]);
  if (!unpooling || !is_zero(in[1]) || !is_map(hidden, Fn::LessEqual) ||
      !is_zero(hidden->inputs[1]) || hidden->inputs[0] != unpooling->pool->inputs[0]) {
    return {};
  }
  const Value& scatter = unpooling->scatter;
  const Value masked = zero_if(less_equal(Value{unpooling->pool}, 0), unpooling->small());
  const Values inputs{reshape(masked, scatter->inputs[0].shape()), scatter->inputs[1]};
  return reshape(rebuild(*scatter.node, inputs)[0], in[2].shape());
}

// A sum over whole images does not depend on where in them its terms lie.
Value sum_first(const Value& x, const ReduceAttrs& reduce) {
  const auto unpooling = as_unpooling(x);
  if (!unpooling || reduce.fn != Fn::Add ||
      !std::ranges::includes(reduce.axes, axes_between(1, x.rank() - 1))) {
    return {};
  }
  return sum(unpooling->small(), reduce.axes);
}

}  // namespace

Graph sink_unpooling(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Values& in) {
    Value smaller;
    if (is_map(node, Fn::Where)) smaller = mask_first(in);
    if (node.op == Op::Reduce) smaller = sum_first(in[0], node.get<ReduceAttrs>());
    return smaller ? Values{smaller} : Values{};
  });
}

}  // namespace impel::compiler
