#include <array>
#include <cstdlib>

#include "base/fail.h"
#include "base/format.h"
#include "base/machine.h"
#include "distributed/group_state.h"
#include "impel/ops.h"
#include "tensor/collectives.h"

namespace impel {

using detail::GroupState;
using ir::Exchange;

namespace {

Tensor exchanged(Exchange exchange, const ProcessGroup& group, const Tensor& x) {
  return detail::collective({exchange, GroupState::of(group).team}, {x})[0];
}

void check_summable(std::string_view op, const Tensor& x) {
  if (!is_float(x.dtype()) && x.dtype() != DType::I32 && x.dtype() != DType::I64) {
    fail("{} sums floats, i32 or i64, not {}", op, x.type());
  }
}

}  // namespace

ProcessGroup GroupState::wrap(GroupState state) {
  ProcessGroup group;
  *group.state_ = std::move(state);
  return group;
}

runtime::TeamPtr GroupState::part(int stride, int count) {
  if (count == team->size) return team;
  runtime::TeamPtr& known = parts[{count == 1 ? 1 : stride, count}];
  if (!known) known = count == 1 ? runtime::absent_team(1) : team->split(stride, count);
  return known;
}

ProcessGroup detail::absent_group(int size) {
  return GroupState::wrap({.team = runtime::absent_team(size)});
}

ProcessGroup::ProcessGroup() : state_(std::make_shared<GroupState>()) {
  state_->team = runtime::absent_team(1);
}

int ProcessGroup::rank() const { return state_->team->rank; }
int ProcessGroup::size() const { return state_->team->size; }
int ProcessGroup::local_rank() const { return state_->local_rank; }
int ProcessGroup::local_size() const { return state_->local_size; }
int ProcessGroup::cores() const { return state_->cores > 0 ? state_->cores : usable_cores(); }

void ProcessGroup::set_timeout(double seconds) const {
  const bool sound = seconds > 0;
  if (!sound) fail("the time-out must be a positive number of seconds, not {}", seconds);
  if (state_->set_timeout) state_->set_timeout(seconds);
}

Tensor ProcessGroup::all_reduce(const Tensor& x) const {
  check_summable("all_reduce", x);
  return exchanged(Exchange::AllReduce, *this, x);
}

Tensor ProcessGroup::reduce_scatter(const Tensor& x) const {
  check_summable("reduce_scatter", x);
  if (x.rank() == 0 || x.dim(0) % size() != 0) {
    fail("reduce_scatter: the first axis of {} does not divide among {} ranks", x.shape(), size());
  }
  return reshape(exchanged(Exchange::ReduceScatter, *this, reshape(x, {x.elements()})),
                 x.shape().with_dim(0, x.dim(0) / size()).dims());
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  return reshape(exchanged(Exchange::AllGather, *this, reshape(x, {x.elements()})),
                 x.rank() == 0 ? Dims{size()} : x.shape().with_dim(0, x.dim(0) * size()).dims());
}

Tensor ProcessGroup::broadcast(const Tensor& x) const {
  return exchanged(Exchange::Broadcast, *this, x);
}

std::vector<std::string> ProcessGroup::exchange(std::string_view text) const {
  return state_->team->exchange(text);
}

bool ProcessGroup::any(bool flag) const { return state_->team->largest(flag ? 1 : 0) != 0; }

void ProcessGroup::barrier() const { std::ignore = any(false); }

void ProcessGroup::abort(int status) const {
  if (state_->abort) state_->abort(status);
  std::_Exit(status);
}

std::string_view name_of(Sharding sharding) {
  return std::array{"none", "optimizer", "gradients", "weights"}.at(static_cast<size_t>(sharding));
}

}  // namespace impel
