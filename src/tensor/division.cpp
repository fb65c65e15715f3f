#include "tensor/division.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "impel/ops.h"
#include "tensor/access.h"
#include "tensor/collectives.h"

namespace impel::detail {
namespace {

// The piece starts as a recipe, so dividing takes no memory, and later only one whole at a time.
void divide(const Variable& variable, Division division, const Shape& shape) {
  VariableState& state = *Access::state(variable);
  if (state.division) fail<InternalError>("a variable is divided twice");
  division.piece = Variable(zeros(shape, variable.dtype()));
  division.piece = Variable(division.piece_of(Access::tensor({}, state.storage)));
  Access::state(division.piece)->trainable = state.trainable;
  state.division = std::make_shared<const Division>(std::move(division));
  state.storage = nullptr;
}

int64_t shard_size(const ir::Ranks& ranks, int64_t elements) {
  return ceil_div(elements, int64_t{ranks.size});
}

Tensor padded_to(const Tensor& flat, int64_t size) {
  if (flat.elements() == size) return flat;
  return concatenate({flat, zeros({size - flat.elements()}, flat.dtype())});
}

}  // namespace

Tensor padded_for(const ir::Ranks& ranks, const Tensor& whole) {
  const int64_t elements = whole.elements();
  return padded_to(reshape(whole, {elements}), shard_size(ranks, elements) * ranks.size);
}

Tensor shard_of(const ir::Ranks& ranks, const Tensor& whole) {
  const int64_t elements = whole.elements();
  const int64_t size = shard_size(ranks, elements);
  const int64_t first = std::min(size * ranks.rank, elements);
  return padded_to(slice(reshape(whole, {elements}), 0, first, std::min(first + size, elements)),
                   size);
}

Tensor unpadded(const Tensor& flat, const Shape& whole) {
  return reshape(slice(flat, 0, 0, whole.elements()), whole.dims());
}

Tensor Division::piece_of(const Tensor& whole) const {
  if (run == 0) return shard_of(*ranks, whole);
  const Tensor runs = reshape(whole, {whole.elements() / run / ranks->size, ranks->size, run});
  return reshape(slice(runs, 1, ranks->rank, ranks->rank + 1), piece.shape().dims());
}

Tensor Division::whole_from(const Tensor& own, const Shape& whole) const {
  const Tensor all = collective({ir::Exchange::AllGather, ranks, ir::Timing::OnDemand},
                                {reshape(own, {own.elements()})})[0];
  if (run == 0) return unpadded(all, whole);
  return reshape(transpose(reshape(all, {ranks->size, own.elements() / run, run}), 0, 1),
                 whole.dims());
}

const Division* division_of(const Variable& variable) {
  return Access::state(variable)->division.get();
}

bool is_cut(const Variable& variable) {
  const Division* division = division_of(variable);
  return division != nullptr && division->run > 0;
}

void cut(const Variable& variable, std::shared_ptr<ir::Ranks> ranks, int axis, int64_t groups) {
  const Shape piece = variable.shape().with_dim(axis, variable.shape()[axis] / ranks->size);
  int64_t run = piece[axis] / groups;
  for (int later = axis + 1; later < piece.rank(); ++later) run *= piece[later];
  divide(variable, {std::move(ranks), run}, piece);
}

void shard(const Variable& variable, std::shared_ptr<ir::Ranks> ranks) {
  const Shape piece{shard_size(*ranks, variable.shape().elements())};
  divide(variable, {std::move(ranks)}, piece);
}

void cut_like(const Variable& variable, const Variable& model) {
  if (!is_cut(model)) return;
  const Division* division = division_of(model);
  divide(variable, {division->ranks, division->run}, division->piece.shape());
}

void reunite(const Variable& variable) {
  if (division_of(variable) == nullptr) return;
  VariableState& state = *Access::state(variable);
  state.storage = storage_of(variable.value());
  state.version = variable.version();
  state.division = nullptr;
}

void drop_pieces(Variable variable) {
  if (division_of(variable) == nullptr) return;
  VariableState& state = *Access::state(variable);
  state.version = variable.version();
  state.division = nullptr;
  variable.assign(zeros(variable.shape(), variable.dtype()));
}

Variable local(const Variable& variable) {
  return variable.defined() && is_cut(variable) ? division_of(variable)->piece : variable;
}

Variable held(const Variable& variable) {
  const Division* division = division_of(variable);
  return division == nullptr ? variable : held(division->piece);
}

Tensor held_part(const Variable& variable, const Tensor& whole) {
  const Division* division = division_of(variable);
  return division == nullptr ? whole : held_part(division->piece, division->piece_of(whole));
}

Tensor whole_from_held(const Variable& variable, const Tensor& own) {
  const Division* division = division_of(variable);
  if (division == nullptr) return own;
  return division->whole_from(whole_from_held(division->piece, own), variable.shape());
}

}  // namespace impel::detail
