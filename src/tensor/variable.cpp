#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "base/format.h"
#include "ir/build.h"
#include "tensor/division.h"
#include "tensor/evaluate.h"
#include "tensor/trace.h"
#include "tensor/watch.h"

namespace impel {

using detail::Access;
using detail::GradientScope;
using detail::Storage;
using detail::Trace;

namespace {

thread_local WatchVariables* active_watch = nullptr;

// A value that does not depend on other variables, such as a random start, can wait as a recipe.
// One that does is computed now, or a loop of assignments would keep all its history.
detail::StoragePtr storage_or_recipe(const Tensor& tensor) {
  if (auto known = detail::storage_if_known(tensor)) return known;
  const ir::Value value = detail::value_of(tensor);
  if (value->reads_variable || value->traced) return detail::storage_of(tensor);
  const Storage::Recipe recipe = [value] { return detail::evaluate({value})[0]->memory(); };
  return std::make_shared<Storage>(tensor.type(), recipe);
}

}  // namespace

const detail::VariablePtr& Access::state(const Variable& variable) {
  if (!variable.defined()) fail("an undefined variable was used where one is needed");
  return variable.state_;
}

std::byte* detail::VariableState::memory_to_write(runtime::DeviceMemory* place) {
  if (storage.use_count() > 1 || !storage->is_writable()) storage = storage->duplicate_in(place);
  return storage->only_copy_in(place);
}

bool Switch::get() const {
  if (Trace* trace = Trace::active()) trace->note_read(on_);
  return *on_;
}

void Switch::set(bool on) {
  if (Trace* trace = Trace::active()) trace->note_set(on_, on);
  *on_ = on;
}

Variable::Variable(const Tensor& initial) : state_(std::make_shared<detail::VariableState>()) {
  if (!detail::storage_if_known(initial) && detail::value_of(initial)->traced) {
    fail("a variable cannot start from a value that is being compiled; make it beforehand");
  }
  state_->type = initial.type();
  state_->storage = storage_or_recipe(initial);
  state_->trainable = Switch(is_float(initial.dtype()));
}

const TensorType& Variable::type() const { return Access::state(*this)->type; }

Tensor Variable::value() const {
  if (!defined()) return {};
  for (WatchVariables* watch = active_watch; watch != nullptr; watch = watch->outer_) {
    watch->reads_.push_back(*this);
  }
  if (const ir::Value mark = GradientScope::mark_of(*state_)) return detail::wrap(mark);
  if (const auto& division = state_->division)
    return division->whole_from(division->piece, shape());
  if (Trace* trace = Trace::active()) return detail::wrap(trace->use(state_).current);
  const ir::DataAttrs data{.source = state_->storage, .of_variable = true};
  return Access::tensor(ir::make(ir::Op::Data, {}, data), state_->storage);
}

void Variable::assign(const Tensor& value) {
  if (value.type() != type())
    fail("cannot assign a {} tensor to a {} variable", value.type(), type());
  GradientScope::forget(*state_);
  if (const auto& division = state_->division) {
    return Variable(division->piece).assign(division->piece_of(value));
  }
  if (Trace* trace = Trace::active()) {
    Trace::Use& use = trace->use(state_);
    use.current = ir::stop_gradient(detail::value_of(value));
    use.draws = 0;
    return;
  }
  state_->storage = storage_or_recipe(value);
  ++state_->version;
}

bool Variable::trainable() const { return Access::state(*this)->trainable.get(); }

void Variable::set_trainable(bool trainable) { Access::state(*this)->trainable.set(trainable); }

uint64_t Variable::version() const {
  const detail::VariableState& state = *Access::state(*this);
  return state.version + (state.division ? state.division->piece.version() : 0);
}

WatchVariables::WatchVariables() : outer_(std::exchange(active_watch, this)) {}

WatchVariables::~WatchVariables() { active_watch = outer_; }

Variables WatchVariables::read() const {
  Variables distinct;
  std::unordered_set<const void*> seen;
  for (const Variable& variable : reads_) {
    if (seen.insert(variable.id()).second) distinct.push_back(variable);
  }
  return distinct;
}

}  // namespace impel
