#include "distributed/layout.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "nn/holding.h"
#include "tensor/collectives.h"
#include "tensor/division.h"

namespace impel::distributed {
namespace {

using detail::division_of;
using detail::is_cut;
using detail::local;

// Smaller variables, such as most biases, would cost more to gather than they do to keep.
constexpr int64_t kFewestToShard = 1024;

class DivisibleFinder final : public nn::Visitor {
 public:
  void parameter(std::string_view /*name*/, Variable& /*variable*/) override {}
  void buffer(std::string_view /*name*/, Variable& /*variable*/) override {}
  void child(std::string_view /*name*/, nn::Module& module) override {
    if (auto* divisible = dynamic_cast<Divisible*>(&module)) return found.push_back(divisible);
    module.visit(*this);
  }

  std::vector<Divisible*> found;
};

void set_sharded(const Variable& variable, const runtime::TeamPtr& column, bool wanted) {
  const Variable own = local(variable);
  wanted = wanted && is_worth_sharding(own);
  if (const detail::Division* division = division_of(own)) {
    if (wanted && division->ranks == column) return;
    detail::reunite(own);
  }
  if (wanted) detail::shard(own, column);
}

}  // namespace

Layout::Layout(const Parallelism& parallelism)
    : group(parallelism.group),
      sharding(parallelism.sharding.value_or(Sharding::None)),
      bf16_gradients(parallelism.bf16_gradients),
      sync_batch_norm(parallelism.sync_batch_norm) {
  const int width = parallelism.tensor_parallel;
  if (width < 1) fail("the tensor-parallel degree must be at least 1, not {}", width);
  if (group.size() % width != 0) {
    fail(
        "a tensor-parallel degree of {0} needs a multiple of {0} ranks, but the job has {1}. "
        "Start them with --ranks, --gpus or a launcher.",
        width, group.size());
  }
  row = detail::GroupState::of(group).part(1, width);
  column = detail::GroupState::of(group).part(width, group.size() / width);
}

void divide_layers(nn::Module& model, const runtime::TeamPtr& row) {
  const nn::NamedVariables parameters = model.parameters();
  const auto cut_otherwise = [&](const nn::NamedVariable& each) {
    return is_cut(each.variable) && division_of(each.variable)->ranks != row;
  };
  for (const nn::NamedVariable& each : parameters) {
    if (cut_otherwise(each)) detail::reunite(each.variable);
  }
  if (row->size == 1) return;
  DivisibleFinder finder;
  finder.child("", model);
  if (finder.found.empty()) {
    fail(
        "tensor parallelism divides the layers of a language model, which this is not. Use --shard "
        "weights for a model that is too large for one rank.");
  }
  for (Divisible* each : finder.found) each->divide(row);
}

void distribute(nn::Module& model, const nn::Optimizer& optimizer, const Layout& layout) {
  divide_layers(model, layout.row);
  for (const auto& [name, variable] : model.parameters()) {
    set_sharded(variable, layout.column, layout.sharding == Sharding::Weights);
  }
  const std::vector<Variables>& moments = nn::Holding::moments_of(optimizer);
  for (size_t i = 0; i < moments.size(); ++i) {
    const Variable& weight = optimizer.parameters()[i].variable;
    for (const Variable& moment : moments[i]) {
      if (local(moment).shape() != local(weight).shape()) {
        detail::reunite(moment);
        detail::cut_like(moment, weight);
      }
      set_sharded(moment, layout.column, layout.sharding != Sharding::None);
    }
  }
}

bool is_worth_sharding(const Variable& variable) {
  return local(variable).shape().elements() >= kFewestToShard;
}

void synchronize(const nn::NamedVariables& variables, const Layout& layout) {
  if (layout.world().size == 1) return;
  for (const auto& [name, variable] : variables) {
    Variable own = local(variable);
    if (division_of(own) != nullptr) continue;
    const runtime::TeamPtr holders =
        is_cut(variable) ? layout.column : detail::GroupState::of(layout.group).team;
    const std::span bytes = own.value().bytes();
    const size_t hash =
        std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    const std::vector<std::string> hashes = holders->exchange(std::to_string(hash));
    if (std::ranges::count(hashes, hashes[0]) == holders->size) continue;
    own.assign(detail::collective({ir::Exchange::Broadcast, holders}, {own})[0]);
  }
}

nn::NamedVariables held(nn::NamedVariables variables) {
  for (nn::NamedVariable& each : variables) each.variable = detail::held(each.variable);
  return variables;
}

}  // namespace impel::distributed
