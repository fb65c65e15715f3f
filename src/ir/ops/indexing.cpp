// Ops that pick their inputs by position: through a tensor of indices, or through a fixed table.
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

void check_indices(const Values& in) {
  const Shape& data = in[0].shape();
  const Shape& indices = in[1].shape();
  expect(data.rank() == 3 && data.with_dim(1, 0) == indices.with_dim(1, 0), "[outer, axis, inner]");
  expect(in[1].dtype() == DType::I32 || in[1].dtype() == DType::I64, "i32 or i64 indices");
}

Types infer_gather(const Values& in, const Attrs& attrs) {
  check_indices(in);
  expect(in[0].shape()[1] == std::get<IndexAttrs>(attrs).size, "the size of the indexed axis");
  return {{in[0].dtype(), in[1].shape()}};
}

Types infer_scatter_add(const Values& in, const Attrs& attrs) {
  check_indices(in);
  expect(in[0].shape() == in[1].shape(), "an index for each update");
  const int64_t size = std::get<IndexAttrs>(attrs).size;
  return {{in[0].dtype(), in[0].shape().with_dim(1, size)}};
}

Values index_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const Op transposed = node.op == Op::Gather ? Op::ScatterAdd : Op::Gather;
  return {make(transposed, {dy[0], node.inputs[1]}, node.attrs)};
}

int64_t pixels(const Shape& channels_last) {
  return count_over(channels_last, axes_between(1, channels_last.rank() - 1));
}

Types infer_max_pool(const Values& in, const Attrs& attrs) {
  const auto& spans = std::get<PoolAttrs>(attrs).spans;
  Dims dims = in[0].shape().dims();
  expect(dims.size() == spans.size() + 2 && spans.size() <= 3, "spans for each spatial axis");
  if (pixels(in[0].shape()) > INT32_MAX) fail("max_pool: an image may have at most 2^31 pixels");
  for (size_t axis = 0; axis < spans.size(); ++axis) dims[axis + 1] = std::ssize(spans[axis]);
  return {{in[0].dtype(), dims}, {DType::I32, dims}};
}

Values max_pool_gradient(const Node& node, const Values& y, const Values& dy) {
  const Shape& x = node.inputs[0].shape();
  const Shape flat{x[0], pixels(y[0].shape()), x[-1]};
  const IndexAttrs places{.size = pixels(x),
                          .image = {x.dims().begin() + 1, x.dims().end() - 1},
                          .windows = node.get<PoolAttrs>()};
  return {reshape(make(Op::ScatterAdd, {reshape(dy[0], flat), reshape(y[1], flat)}, places), x)};
}

int64_t max_pool_flops(const Node& node) {
  int64_t flops = node.types[0].shape[0] * node.types[0].shape[-1];
  for (const auto& spans : node.get<PoolAttrs>().spans) {
    int64_t covered = 0;
    for (const Span& span : spans) covered += span.count;
    flops *= covered;
  }
  return flops;
}

Types infer_resample(const Values& in, const Attrs& attrs) {
  const auto& [axis, taps] = std::get<ResampleAttrs>(attrs);
  return {{in[0].dtype(), in[0].shape().with_dim(axis, std::ssize(taps))}};
}

Values resample_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const auto& [axis, taps] = node.get<ResampleAttrs>();
  std::vector<std::vector<Tap>> transposed(node.inputs[0].shape()[axis]);
  for (int64_t output = 0; output < std::ssize(taps); ++output) {
    for (const Tap& tap : taps[output]) transposed[tap.position].push_back({output, tap.weight});
  }
  return {make(Op::Resample, {dy[0]}, ResampleAttrs{axis, std::move(transposed)})};
}

int64_t resample_flops(const Node& node) {
  const auto& [axis, taps] = node.get<ResampleAttrs>();
  int64_t count = 0;
  for (const auto& row : taps) count += std::ssize(row);
  return 2 * count * node.types[0].shape.with_dim(axis, 1).elements();
}

Types infer_put(const Values& in, const Attrs& /*attrs*/) {
  const Shape& shape = in[0].shape();
  expect(in[1].type() == TensorType{in[0].dtype(), shape.with_dim(1, 1)} &&
             in[2].type() == TensorType{DType::I32, {shape[0]}},
         "an entry and a place for each row");
  return {in[0].type()};
}

Values decompose_put(const Values& in, const Attrs& /*attrs*/) {
  const Shape ones = Dims(in[0].rank(), 1);
  const Value places = reshape(cast(in[2], DType::I64), ones.with_dim(0, in[2].shape()[0]));
  return {where(equal(positions(ones.with_dim(1, in[0].shape()[1]), 1), places), in[1], in[0])};
}

}  // namespace

const OpRecord put_op{.name = "put", .infer = infer_put, .decompose = decompose_put};
const OpRecord gather_op{"gather", infer_gather, index_gradient};
const OpRecord scatter_add_op{"scatter_add", infer_scatter_add, index_gradient, per_element<1>};
const OpRecord max_pool_op{"max_pool", infer_max_pool, max_pool_gradient, max_pool_flops};
const OpRecord resample_op{"resample", infer_resample, resample_gradient, resample_flops};

}  // namespace impel::ir
