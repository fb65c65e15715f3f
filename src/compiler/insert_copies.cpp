#include <unordered_set>

#include "compiler/passes.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {
namespace {

using namespace ir;

enum class Needs : uint8_t { Nothing, Memory, DenseMemory };

Needs needs(const Node& node, int input, const Target& target) {
  switch (node.op) {
    case Op::Map:
    case Op::Reduce: return Needs::Nothing;
    case Op::Matmul: return Needs::Memory;
    // As a matrix product, it may have transposed weights.
    case Op::IntegerConv:
      return input == 1 && node.inputs[1].shape().with_dim(0, 1).with_dim(1, 1).elements() == 1
                 ? Needs::Memory
                 : Needs::DenseMemory;
    case Op::Gather:
      return input == 1 || target.strided_gathers ? Needs::Memory : Needs::DenseMemory;
    case Op::ScatterAdd: return input == 1 ? Needs::Memory : Needs::DenseMemory;
    case Op::Attention:
    case Op::AttentionGrad: {
      const auto& attention = node.get<AttentionAttrs>();
      const bool strided = input < 3 || input == attention.bias || input == attention.mask;
      return strided ? Needs::Memory : Needs::DenseMemory;
    }
    default: return is_view(node.op) ? Needs::Nothing : Needs::DenseMemory;
  }
}

bool is_in_memory(const Value& x) {
  return base_of(x)->op != Op::Constant && base_of(x)->op != Op::Iota;
}

class Copier {
 public:
  // One copy serves all who need it.
  Value copy_of(const Value& x) {
    Value& known = copies_[x];
    if (!known) known = copy(x);
    return known;
  }

  Value provide(const Value& x, Needs need) {
    if (need == Needs::DenseMemory) {
      return is_in_memory(x) && layout_of(x).is_dense() ? x : copy_of(x);
    }
    if (need == Needs::Nothing || is_in_memory(x)) return x;
    // Strides will do, so what repeats is stored once.
    if (x->op == Op::Constant) {
      const TensorType one{x.dtype(), Dims(x.rank(), 1)};
      return broadcast(copy(constant(one, x->get<ConstantAttrs>().value)), x.shape());
    }
    return x->op == Op::Broadcast ? broadcast(copy_of(x->inputs[0]), x.shape()) : copy_of(x);
  }

 private:
  std::unordered_map<Value, Value> copies_;
};

}  // namespace

Graph insert_copies(const Graph& graph, const Target& target) {
  Copier copier;
  const Graph copied = rewrite(graph, [&](const Node& node, const Values& in) {
    Values inputs = in;
    for (int i = 0; i < std::ssize(in); ++i)
      inputs[i] = copier.provide(in[i], needs(node, i, target));
    if (node.op == Op::Reshape && !layout_of(in[0]).reshaped(node.types[0].shape)) {
      inputs[0] = copier.copy_of(in[0]);
    }
    return rebuild(node, std::move(inputs));
  });

  Values outputs = copied.outputs();
  std::unordered_set<Value> taken;
  for (Value& output : outputs) {
    const Value base = base_of(output);
    if (is_computed(base->op) && is_whole(output) && taken.insert(base).second) continue;
    const PhaseScope phase(output->phase);
    output = copy(output);
  }
  return copied.with_outputs(outputs);
}

}  // namespace impel::compiler
