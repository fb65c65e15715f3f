#pragma once
#include "ir/node.h"

namespace impel::ir {

/// All that the core knows of an op. The records are in ops/, a family to a file.
struct OpRecord {
  std::string_view name;

  /// The shape rule. It serves both the front end and the verifier.
  Types (*infer)(const Values& in, const Attrs& attrs);

  /// The gradient of each input, or nothing for those that have none, from the outputs `y` and
  /// their gradients `dy`. Written in ordinary ops, so that it can be fused and differentiated
  /// again. Without one, the decomposition is differentiated.
  Values (*gradient)(const Node& node, const Values& y, const Values& dy) = nullptr;

  /// Arithmetic, with a multiply-add as two. Without one, the op only moves data.
  int64_t (*flops)(const Node& node) = nullptr;

  /// The same outputs from `in`, in simpler ops.
  Values (*decompose)(const Values& in, const Attrs& attrs) = nullptr;
};

[[nodiscard]] const OpRecord& record(Op op);

/// Such as "all_reduce".
[[nodiscard]] std::string_view name_of(Exchange exchange);

[[nodiscard]] inline bool is_leaf(Op op) { return op <= Op::Iota; }
[[nodiscard]] inline bool is_view(Op op) { return op >= Op::Reshape && op <= Op::Slice; }
/// Whether a node is a launch.
[[nodiscard]] inline bool is_computed(Op op) { return op > Op::Slice; }

}  // namespace impel::ir
