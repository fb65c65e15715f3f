#include "compiler/views.h"

#include <ranges>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/op_record.h"

namespace impel::compiler {

using namespace ir;

const Node* maker_of(const Value& x) { return base_of(x).node.get(); }

Value past_reshape(const Value& x) { return x->op == Op::Reshape ? x->inputs[0] : x; }

const Value& shown_by(const Value& x) {
  const Value* under = &x;
  while (is_view((*under)->op) && (*under)->op != Op::Slice) under = (*under)->inputs.data();
  return *under;
}

Value with_base(const Value& x, const Value& old_base, Value new_base) {
  std::vector<const Node*> views;
  for (const Value* view = &x; *view != old_base; view = (*view)->inputs.data()) {
    views.push_back(view->node.get());
  }
  for (const Node* view : std::views::reverse(views)) new_base = rebuild(*view, {new_base})[0];
  return new_base;
}

}  // namespace impel::compiler
