// What passes ask of a node when they look for a pattern.
#pragma once
#include "ir/node.h"

namespace impel::compiler {

[[nodiscard]] inline bool is_map(const ir::Node& node, ir::Fn fn) {
  return node.op == ir::Op::Map && node.get<ir::MapAttrs>().fn == fn;
}
[[nodiscard]] inline bool is_map(const ir::Value& x, ir::Fn fn) { return is_map(*x.node, fn); }

[[nodiscard]] inline bool is_constant(const ir::Value& x) { return x->op == ir::Op::Constant; }

}  // namespace impel::compiler
