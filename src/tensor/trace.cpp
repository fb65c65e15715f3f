#include "tensor/trace.h"

#include <utility>

#include "ir/differentiate.h"

namespace impel::detail {
namespace {

thread_local Trace* active_trace = nullptr;
thread_local GradientScope* active_scope = nullptr;

}  // namespace

Trace::Trace() : outer_(std::exchange(active_trace, this)) {}
Trace::~Trace() { active_trace = outer_; }
Trace* Trace::active() { return active_trace; }

Trace::Use& Trace::use(const VariablePtr& variable) {
  const auto [position, is_new] = positions_.try_emplace(variable.get(), uses_.size());
  if (is_new) {
    const ir::Value input = ir::make(ir::Op::Input, {}, variable->type);
    uses_.push_back({variable, input, input});
  }
  return uses_[position->second];
}

void Trace::note_read(const std::shared_ptr<bool>& flag) {
  // Once the function has set a switch, how it stood before makes no difference.
  if (!outcomes_.contains(flag)) guards_.emplace(flag, *flag);
}

GradientScope::GradientScope() : outer_(std::exchange(active_scope, this)) {}
GradientScope::~GradientScope() { active_scope = outer_; }
bool GradientScope::active() { return active_scope != nullptr; }

ir::Value GradientScope::mark_of(const VariableState& variable) {
  for (const GradientScope* scope = active_scope; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->marks_.find(&variable); found != scope->marks_.end()) {
      return found->second;
    }
  }
  return {};
}

void GradientScope::forget(const VariableState& variable) {
  for (GradientScope* scope = active_scope; scope != nullptr; scope = scope->outer_) {
    scope->marks_.erase(&variable);
  }
}

ir::Value GradientScope::mark(const Variable& variable) {
  const VariableState* key = Access::state(variable).get();
  if (!marks_.contains(key)) marks_.emplace(key, ir::mark(value_of(variable.value())));
  return marks_.at(key);
}

}  // namespace impel::detail
