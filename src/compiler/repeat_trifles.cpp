#include <algorithm>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ir/build.h"

namespace impel::compiler {
namespace {

using namespace ir;

// Dropout's factors, which can be saved as the mask that chose them, in a quarter of the bytes.
bool is_choice_of_constants(const Value& x) {
  return is_map(x, Fn::Where) && is_constant(x->inputs[1]) && is_constant(x->inputs[2]);
}

// The counters of random numbers, which all draws of one shape share, and which read no tensor.
bool is_count(const Value& x) {
  return is_map(x, Fn::Add) && x->inputs[0]->op == Op::Iota && x->inputs[1]->op == Op::Broadcast;
}

// Batch norm's deviations. Its mean is over columns, so their readers are all in other kernels.
bool is_centred_by_columns(const Value& x) {
  if (!is_map(x, Fn::Sub) || x->inputs[1]->op != Op::Broadcast ||
      x->inputs[0]->op == Op::Broadcast) {
    return false;
  }
  const Shape& means = x->inputs[1]->inputs[0].shape();
  bool is_repeated = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_repeated && means[axis] > 1) return true;
    is_repeated = is_repeated || means[axis] < x.shape()[axis];
  }
  return false;
}

}  // namespace

Graph repeat_trifles(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Values& given) -> Values {
    if (node.op != Op::Map) return {};
    Values inputs = given;
    for (Value& input : inputs) {
      if (is_count(input) || (input->phase != node.phase && is_choice_of_constants(input)) ||
          (is_centred_by_columns(input) && std::ranges::count(given, input) > 0)) {
        std::ranges::replace(inputs, Value(input), rebuild(*input.node, input->inputs)[0]);
      }
    }
    return inputs == given ? Values{} : rebuild(node, std::move(inputs));
  });
}

}  // namespace impel::compiler
