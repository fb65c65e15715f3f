// Ops that rearrange elements without arithmetic.
#include <algorithm>

#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Types infer_reshape(const Values& in, const Attrs& attrs) {
  const auto& shape = std::get<Shape>(attrs);
  expect(shape.elements() == in[0].shape().elements(), "a reshape to keep its elements");
  return {{in[0].dtype(), shape}};
}

Values reshape_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  return {reshape(dy[0], node.inputs[0].shape())};
}

Types infer_permute(const Values& in, const Attrs& attrs) {
  const auto& order = std::get<Axes>(attrs);
  expect(std::ranges::is_permutation(order, axes_between(0, in[0].rank())), "each axis once");
  return {{in[0].dtype(), permuted(in[0].shape().dims(), order)}};
}

Values permute_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  return {permute(dy[0], inverse(node.get<Axes>()))};
}

Types infer_broadcast(const Values& in, const Attrs& attrs) {
  const auto& shape = std::get<Shape>(attrs);
  expect(std::ranges::equal(in[0].shape(), shape,
                            [](int64_t from, int64_t to) { return from == to || from == 1; }),
         "a broadcast to stretch only axes of size 1");
  return {{in[0].dtype(), shape}};
}

Values broadcast_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  Axes stretched = axes_between(0, dy[0].rank());
  std::erase_if(stretched, [&](int axis) { return node.inputs[0].shape()[axis] != 1; });
  return {sum(dy[0], stretched)};
}

void check_window(const WindowAttrs& window, const Shape& small, const Shape& large) {
  expect(small.rank() == large.rank() && std::ssize(window.start) == small.rank() &&
             std::ssize(window.step) == small.rank(),
         "a start and a step for each axis");
  for (int axis = 0; axis < small.rank(); ++axis) {
    const int64_t first = window.start[axis];
    const int64_t last = first + (small[axis] - 1) * window.step[axis];
    expect(small[axis] == 0 || (std::min(first, last) >= 0 && std::max(first, last) < large[axis]),
           "a window within bounds");
  }
}

Types infer_slice(const Values& in, const Attrs& attrs) {
  const auto& window = std::get<WindowAttrs>(attrs);
  check_window(window, window.shape, in[0].shape());
  return {{in[0].dtype(), window.shape}};
}

Types infer_pad(const Values& in, const Attrs& attrs) {
  const auto& window = std::get<WindowAttrs>(attrs);
  check_window(window, in[0].shape(), window.shape);
  return {{in[0].dtype(), window.shape}};
}

// Slicing and padding are each other's transposes.
Values window_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const auto& window = node.get<WindowAttrs>();
  return {make(node.op == Op::Slice ? Op::Pad : Op::Slice, {dy[0]},
               WindowAttrs{node.inputs[0].shape(), window.start, window.step})};
}

Types infer_concat(const Values& in, const Attrs& attrs) {
  const int axis = std::get<AxisAttrs>(attrs).axis;
  const Shape rest = in[0].shape().with_dim(axis, 0);
  int64_t size = 0;
  for (const Value& part : in) {
    expect(part.dtype() == in[0].dtype(), "parts of one type");
    if (part.rank() != rest.rank() || part.shape().with_dim(axis, 0) != rest) {
      fail("concatenate: cannot join {} and {} along axis {}: their other axes differ",
           in[0].shape(), part.shape(), axis);
    }
    size += part.shape()[axis];
  }
  return {{in[0].dtype(), rest.with_dim(axis, size)}};
}

Values concat_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const int axis = node.get<AxisAttrs>().axis;
  Values grads;
  int64_t start = 0;
  for (const Value& part : node.inputs) {
    grads.push_back(slice(dy[0], axis, start, part.shape()[axis]));
    start += part.shape()[axis];
  }
  return grads;
}

}  // namespace

const OpRecord reshape_op{"reshape", infer_reshape, reshape_gradient};
const OpRecord permute_op{"permute", infer_permute, permute_gradient};
const OpRecord broadcast_op{"broadcast", infer_broadcast, broadcast_gradient};
const OpRecord slice_op{"slice", infer_slice, window_gradient};
const OpRecord pad_op{"pad", infer_pad, window_gradient};
const OpRecord concat_op{"concat", infer_concat, concat_gradient};

}  // namespace impel::ir
