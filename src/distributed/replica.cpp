#include "distributed/replica.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "impel/ops.h"
#include "nn/named.h"
#include "tensor/access.h"
#include "tensor/collectives.h"
#include "tensor/division.h"

namespace impel::distributed {
namespace {

using detail::local;
using ir::Exchange;
using ir::Timing;

// A bucket is large enough to hide the link's latency, and small enough that most of the gradients
// have left before the backward pass ends.
constexpr int64_t kMostBucketBytes = 32 << 20;
constexpr int64_t kFewestBuckets = 8;

using Places = std::vector<size_t>;

std::vector<Places> buckets_of(const Places& order, const Tensors& tensors) {
  int64_t total = 0;
  for (const size_t i : order) total += tensors[i].type().bytes();
  const int64_t limit = std::min(kMostBucketBytes, total / kFewestBuckets);
  std::vector<Places> buckets;
  int64_t bytes = 0;
  for (const size_t i : order) {
    bytes += tensors[i].type().bytes();
    if (buckets.empty() || bytes > limit) {
      buckets.emplace_back();
      bytes = tensors[i].type().bytes();
    }
    buckets.back().push_back(i);
  }
  return buckets;
}

// The last to be read has the first gradient. Unlike the backward pass's own order, that does not
// depend on the size of the batch, and so is the same on every rank.
Places in_backward_order(const Variables& weights, const Variables& read) {
  std::unordered_map<const void*, size_t> turns;
  for (const Variable& variable : read) turns.emplace(variable.id(), turns.size() + 1);
  Places order(weights.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return turns[weights[i].id()]; });
  return order;
}

}  // namespace

Replica::Replica(nn::Optimizer& optimizer, Layout layout)
    : optimizer_(optimizer), layout_(std::move(layout)) {
  for (const auto& [name, weight] : optimizer.parameters()) {
    parameters_.push_back({name, local(weight)});
    shares_.push_back(parameters_.back());
    if (!updates_a_shard(weight)) continue;
    const Variable share(detail::shard_of(*layout_.column, zeros(local(weight).shape())));
    detail::Access::state(share)->trainable = detail::Access::state(weight)->trainable;
    shares_.back().variable = share;
  }
}

bool Replica::updates_a_shard(const Variable& weight) const {
  return layout_.sharding != Sharding::None && is_worth_sharding(weight);
}

bool Replica::is_divided() const {
  return layout_.sharding != Sharding::None || layout_.row->size > 1;
}

Tensor Replica::sum(const Tensor& x) const {
  if (!layout_.exchanges_gradients()) return x;
  return detail::collective({Exchange::AllReduce, layout_.column}, {x})[0];
}

Tensors Replica::send(Exchange exchange, Timing timing, Tensors grads) const {
  for (Tensor& grad : grads) {
    grad = cast(grad, layout_.bf16_gradients ? DType::BF16 : DType::F32);
    if (exchange == Exchange::ReduceScatter) grad = detail::padded_for(*layout_.column, grad);
  }
  return detail::collective({exchange, layout_.column, timing}, grads);
}

Tensors Replica::reduce(Tensors grads, const Variables& read) const {
  if (!layout_.exchanges_gradients()) return grads;
  const Variables weights = nn::trainable_of(parameters_);
  Places large;
  Places small;
  for (const size_t i : in_backward_order(weights, read)) {
    (is_worth_sharding(weights[i]) ? large : small).push_back(i);
  }

  const Exchange exchange =
      layout_.sharding == Sharding::None ? Exchange::AllReduce : Exchange::ReduceScatter;
  const bool frugal = layout_.sharding >= Sharding::Gradients || read.empty();
  for (const Places& bucket : buckets_of(large, grads)) {
    Tensors parts;
    for (const size_t i : bucket) parts.push_back(grads[i]);
    parts = send(exchange, frugal ? Timing::Streamed : Timing::Early, std::move(parts));
    for (size_t i = 0; i < bucket.size(); ++i) grads[bucket[i]] = parts[i];
  }

  // The small ones travel as one.
  Tensors flat;
  for (const size_t i : small) flat.push_back(reshape(grads[i], {grads[i].elements()}));
  const Tensor all =
      flat.empty() ? Tensor() : send(Exchange::AllReduce, Timing::Early, {concatenate(flat)})[0];
  int64_t end = 0;
  for (const size_t i : small) {
    const int64_t first = std::exchange(end, end + grads[i].elements());
    grads[i] = reshape_like(slice(all, 0, first, end), grads[i]);
  }
  for (Tensor& grad : grads) grad = cast(grad, DType::F32);
  return grads;
}

// Of the ranks that have the same elements, only the first counts them.
Tensor Replica::counted_once(const Variable& weight, const Tensor& sum) const {
  const bool counts = (detail::is_cut(weight) || layout_.row->rank == 0) &&
                      (updates_a_shard(weight) || layout_.column->rank == 0);
  return sum * (counts ? 1.0 : 0.0);
}

Tensor Replica::over_world(const Tensor& x) const { return layout_.group.all_reduce(x); }

Tensor Replica::global_norm(const Tensors& grads) const {
  if (!is_divided()) return nn::global_norm(grads);
  const Variables weights = optimizer_.trainable();
  Tensor total = zeros({});
  for (size_t i = 0; i < grads.size(); ++i) {
    total = total + counted_once(weights[i], impel::sum(square(cast(grads[i], DType::F32))));
  }
  return sqrt(over_world(total));
}

Tensors Replica::totals(const Variables& weights, const Tensors& sums) const {
  if (!is_divided() || sums.empty()) return sums;
  Tensors parts;
  for (size_t i = 0; i < sums.size(); ++i) parts.push_back(counted_once(weights[i], sums[i]));
  const Tensor all = over_world(stack(parts));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = reshape(slice(all, 0, i, i + 1), {});
  return parts;
}

Tensor Replica::read(const Variable& weight) const {
  const bool is_whole = layout_.sharding != Sharding::Weights && updates_a_shard(weight);
  return is_whole ? detail::shard_of(*layout_.column, local(weight)) : detail::held(weight).value();
}

void Replica::write(Variable weight, const Tensor& value) {
  if (layout_.sharding == Sharding::Weights || !updates_a_shard(weight)) {
    return detail::held(weight).assign(value);
  }
  written_.push_back(local(weight));
  written_values_.push_back(value);
}

void Replica::gather_written() {
  Variables weights = std::exchange(written_, {});
  const Tensors values = std::exchange(written_values_, {});
  Places order(weights.size());
  std::iota(order.rbegin(), order.rend(), size_t{0});
  for (const Places& bucket : buckets_of(order, values)) {
    Tensors parts;
    for (const size_t i : bucket) parts.push_back(values[i]);
    parts = detail::collective({Exchange::AllGather, layout_.column, Timing::Late}, parts);
    for (size_t i = 0; i < bucket.size(); ++i) {
      weights[bucket[i]].assign(detail::unpadded(parts[i], weights[bucket[i]].shape()));
    }
  }
}

void Replica::update(const Tensors& grads, const Tensor& when) {
  Holding::update(optimizer_, grads, when);
  gather_written();
}

}  // namespace impel::distributed
