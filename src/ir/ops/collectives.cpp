// Exchanges among ranks. A gradient is that of the sum of all the ranks' objectives.
#include <array>

#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Types infer_collective(const Values& in, const Attrs& attrs) {
  const auto& collective = std::get<CollectiveAttrs>(attrs);
  const int ranks = collective.ranks->size;
  expect(!in.empty(), "something to exchange");
  Types types = types_of(in);
  for (TensorType& type : types) {
    if (collective.exchange == Exchange::ReduceScatter) {
      expect(type.shape.rank() == 1 && type.shape[0] % ranks == 0, "an equal part for each rank");
      type.shape = {type.shape[0] / ranks};
    } else if (collective.exchange == Exchange::AllGather) {
      expect(type.shape.rank() == 1, "flat parts to gather");
      type.shape = {type.shape[0] * ranks};
    }
  }
  return types;
}

Values collective_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const auto& collective = node.get<CollectiveAttrs>();
  Exchange back = Exchange::AllReduce;
  if (collective.exchange == Exchange::ReduceScatter) back = Exchange::AllGather;
  if (collective.exchange == Exchange::AllGather) back = Exchange::ReduceScatter;
  Values grads = outputs_of(make(Op::Collective, dy, CollectiveAttrs{back, collective.ranks}).node);
  if (collective.exchange != Exchange::Broadcast) return grads;
  // A product, so that the ranks that drop the sum still take part in it.
  for (Value& grad : grads) grad = grad * (collective.ranks->rank == 0 ? 1.0 : 0.0);
  return grads;
}

}  // namespace

std::string_view name_of(Exchange exchange) {
  constexpr std::array kNames{"all_reduce", "reduce_scatter", "all_gather", "broadcast"};
  return kNames.at(static_cast<size_t>(exchange));
}

const OpRecord collective_op{"collective", infer_collective, collective_gradient};
const OpRecord wait_op{"wait", same_as_input};

}  // namespace impel::ir
