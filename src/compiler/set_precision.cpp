// Products take and give the half type. Other kernels still work in f32, but hand activations to
// one another in half, so that is how they lie in memory. Fusion's own grouping says where those
// handovers are.
#include <algorithm>
#include <map>

#include "compiler/activations.h"
#include "compiler/fusion/grouping.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "compiler/views.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

bool is_wide(const Value& x) { return x.dtype() == DType::F32; }

// Attention's bias and log-sum-exp are f32 whatever q, k and v are.
bool stays_wide(const Node& node, int input) {
  if (node.op != Op::Attention && node.op != Op::AttentionGrad) return false;
  return input == node.get<AttentionAttrs>().bias ||
         (node.op == Op::AttentionGrad && input == std::ssize(node.inputs) - 2);
}

// One number for each column.
bool is_bias(const Value& x) {
  const Shape& row = x->op == Op::Broadcast ? x->inputs[0].shape() : x.shape();
  return x->op != Op::Constant && row.rank() > 0 && row.elements() == row[-1] &&
         row[-1] == x.shape()[-1];
}

bool takes_bias(const Value& x) {
  const Value& product = base_of(x);
  const Op op = product->op;
  const bool has_columns =
      (op == Op::Matmul && product.rank() == 2) || op == Op::Conv || op == Op::ConvInputGrad;
  return has_columns && is_whole(x) && x.rank() > 0 && x.shape()[-1] == product.shape()[-1];
}

// Fusion does not look through a slice, so what reads this starts a kernel of its own.
Value from_memory(const Value& x) {
  return make(Op::Slice, {x}, WindowAttrs{x.shape(), Dims(x.rank(), 0), Dims(x.rank(), 1)});
}

class Narrower {
 public:
  Narrower(const Graph& graph, const Target& target, DType half)
      : half_(half), activations_(find_activations(graph)) {
    const std::vector<Group> groups = group_nodes(graph, target, true);
    for (size_t g = 0; g < groups.size(); ++g) {
      for (const Member& member : groups[g].members) kernels_[member.node.get()] = g;
    }
    for (const Value& output : graph.outputs()) read_by_others_.insert(maker_of(output));
    for (const NodePtr& node : graph.nodes) {
      if (!is_computed(node->op)) continue;
      for (const Value& input : node->inputs) {
        if (!is_model_product(*node)) read_by_others_.insert(maker_of(input));
        if (!comes_from_memory(*node, input)) read_where_made_.insert(maker_of(input));
      }
    }
  }

  Values rewritten(const Node& node, const Values& in) {
    if (!is_computed(node.op)) return {};
    if (runs_in_half(node, in)) return in_half(node, in);
    if (node.op != Op::Map && node.op != Op::Reduce) return {};

    Values inputs = in;
    for (size_t i = 0; i < in.size(); ++i) {
      if (comes_from_memory(node, node.inputs[i]) && is_held(in[i])) {
        inputs[i] = loaded(in[i], kernels_.at(&node));
      }
    }
    const Value result = rebuild(node, std::move(inputs))[0];
    if (is_wide(result)) note(result, node.op == Op::Map && activations_.contains(&node));
    return {result};
  }

 private:
  // An f32 value's counterpart in the half type.
  struct Half {
    Value value;
    bool exact = false;  // Whether the two are equal.
    bool held = false;   // Whether it may stand for the f32 value in every other kernel.
  };

  [[nodiscard]] bool comes_from_memory(const Node& reader, const Value& input) const {
    const auto maker = kernels_.find(maker_of(input));
    return maker == kernels_.end() || maker->second != kernels_.at(&reader);
  }

  // The cast is made at once, so that it joins the kernel that makes `x`. Unused, it falls away.
  void note(const Value& x, bool activation) {
    const bool widened =
        is_map(x, Fn::Cast) && x->inputs[0].dtype() == half_ && is_whole(x->inputs[0]);
    halves_[x] = {widened ? x->inputs[0] : cast(x, half_), widened, widened || activation};
  }

  [[nodiscard]] bool fits(Number number) const {
    return convert(number, DType::F32, half_) == number;
  }

  [[nodiscard]] bool is_exact(const Value& x) const {
    const auto half = halves_.find(base_of(x));
    return half != halves_.end() && half->second.exact;
  }

  [[nodiscard]] bool is_held(const Value& x) const {
    const auto half = halves_.find(base_of(x));
    return half != halves_.end() && half->second.held;
  }

  // Casts under the views, so that a weight is cast once however it is used.
  Value narrowed(const Value& x) {
    if (x->op == Op::Constant) {
      const Number number = x->get<ConstantAttrs>().value;
      return constant({half_, x.shape()}, convert(number, DType::F32, half_));
    }
    const Value& base = halves_.contains(base_of(x)) ? base_of(x) : shown_by(x);
    Half& half = halves_[base];
    if (!half.value) half.value = cast(base, half_);
    return with_base(x, base, half.value);
  }

  Value loaded(const Value& x, size_t kernel) {
    Value& known = loads_[{x->serial, x.index, kernel}];
    if (known) return known;
    const Value& base = base_of(x);
    return known = cast(with_base(x, base, from_memory(halves_.at(base).value)), DType::F32);
  }

  [[nodiscard]] bool map_runs_in_half(const Node& node, const Values& in) const {
    const Fn fn = node.get<MapAttrs>().fn;
    // A product, its bias and its activation keep the form that libraries have an epilogue for.
    if (fn == Fn::Add && node.phase == Phase::Forward && takes_bias(node.inputs[0]) &&
        is_exact(in[0]) && is_bias(in[1])) {
      return true;
    }
    const auto loses_nothing = [&](const Value& x) {
      return !is_wide(x) || is_exact(x) ||
             (x->op == Op::Constant && fits(x->get<ConstantAttrs>().value));
    };
    if (!std::ranges::all_of(in, loses_nothing) ||
        std::ranges::none_of(in, [&](const Value& x) { return is_exact(x); })) {
      return false;
    }
    if (fn == Fn::Copy || fn == Fn::Relu) return true;
    // A 16-bit op is worked in f32 and rounded, which is all that would happen to this one.
    return activations_.contains(&node) &&
           (fn == Fn::Gelu || fn == Fn::GeluTanh || !read_where_made_.contains(&node));
  }

  [[nodiscard]] bool runs_in_half(const Node& node, const Values& in) const {
    if (node.phase == Phase::Update || node.types[0].dtype != DType::F32) return false;
    const bool held =
        std::ranges::all_of(in, [&](const Value& x) { return !is_wide(x) || is_held(x); });
    const bool only_for_products = !read_by_others_.contains(&node);
    switch (node.op) {
      case Op::Map: return map_runs_in_half(node, in);
      case Op::Gather: return held;
      case Op::Pad: return (held || only_for_products) && fits(node.get<WindowAttrs>().fill);
      case Op::Concat:
      case Op::MaxPool: return held || only_for_products;
      case Op::ScatterAdd:
      case Op::Resample: return held && activations_.contains(&node);
      default: return is_model_product(node);
    }
  }

  Values in_half(const Node& node, Values inputs) {
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (is_wide(inputs[i]) && !stays_wide(node, i)) inputs[i] = narrowed(inputs[i]);
    }
    Values outputs = node.op == Op::Map ? Values{map(node.get<MapAttrs>().fn, std::move(inputs))}
                                        : rebuild(node, std::move(inputs));
    for (Value& output : outputs) {
      if (output.dtype() != half_) continue;
      output = cast(output, DType::F32);
      note(output, true);
    }
    return outputs;
  }

  DType half_;
  // Of the old graph.
  NodeSet activations_;
  NodeSet read_by_others_;  // Than products.
  NodeSet read_where_made_;
  std::unordered_map<const Node*, size_t> kernels_;
  // Of the new.
  std::unordered_map<Value, Half> halves_;
  std::map<std::tuple<uint64_t, int, size_t>, Value> loads_;
};

}  // namespace

Graph set_precision(const Graph& graph, const Target& target, DType half) {
  Narrower narrower(graph, target, half);
  return rewrite(graph,
                 [&](const Node& node, const Values& in) { return narrower.rewritten(node, in); });
}

}  // namespace impel::compiler
