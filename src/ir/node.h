// Nodes are immutable and point to their inputs, so a value is its whole history. The same nodes
// serve as lazy tensors and as the graphs that passes rewrite.
#pragma once
#include "ir/attributes.h"

namespace impel::ir {

class Node;
using NodePtr = std::shared_ptr<const Node>;
using Types = std::vector<TensorType>;

/// One output of a node, or nothing.
struct Value {
  NodePtr node;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  const Node* operator->() const { return node.get(); }
  [[nodiscard]] const TensorType& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] int rank() const { return shape().rank(); }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

/// The part of a training step that a node belongs to.
enum class Phase : uint8_t { Forward, Backward, Update };

/// The phase of the nodes that this thread makes.
[[nodiscard]] Phase current_phase();

class PhaseScope {
 public:
  explicit PhaseScope(Phase phase);
  ~PhaseScope();
  PhaseScope(const PhaseScope&) = delete;
  PhaseScope& operator=(const PhaseScope&) = delete;

  /// Changes the phase until the innermost scope ends.
  static void advance(Phase phase);

 private:
  Phase previous_;
};

class Node {
 public:
  /// Applies the op's shape rule, which throws `Error` if the inputs do not fit.
  Node(Op node_op, Values node_inputs, Attrs node_attrs);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  template <class T>
  [[nodiscard]] const T& get() const {
    return std::get<T>(attrs);
  }

  Op op;
  Phase phase;
  bool traced = false;          ///< Depends on an `Input`, so has no value of its own.
  bool reads_variable = false;  ///< Depends on a variable's stored value.
  /// Rises in the order that nodes are made, which is therefore a topological order, and the only
  /// one that passes rely on.
  uint64_t serial;
  Values inputs;
  Attrs attrs;
  Types types;
};

inline const TensorType& Value::type() const { return node->types[index]; }

/// Makes a node, and returns its first output.
[[nodiscard]] Value make(Op op, Values inputs, Attrs attrs = {});

[[nodiscard]] Values outputs_of(const NodePtr& node);
[[nodiscard]] Types types_of(const Values& values);

/// The nodes that `roots` depend on, in order, leaving out those older than serial `since`.
[[nodiscard]] std::vector<NodePtr> ancestors(const Values& roots, uint64_t since = 0);

}  // namespace impel::ir

template <>
struct std::hash<impel::ir::Value> {
  size_t operator()(const impel::ir::Value& value) const {
    return value->serial * 4 + static_cast<size_t>(value.index);
  }
};
