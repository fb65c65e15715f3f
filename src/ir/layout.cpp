#include "ir/layout.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"
#include "base/format.h"
#include "ir/build.h"
#include "ir/op_record.h"

namespace impel::ir {
namespace {

Layout apply_view(const Node& view, Layout layout) {
  const Shape& shape = view.types[0].shape;
  if (view.op == Op::Permute) return layout.permuted(view.get<Axes>());
  if (view.op == Op::Slice) {
    return layout.window(shape, view.get<WindowAttrs>().start, view.get<WindowAttrs>().step);
  }
  if (view.op == Op::Broadcast) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (layout.shape[axis] == 1) layout.strides[axis] = 0;
    }
    layout.shape = shape;
    return layout;
  }
  std::optional<Layout> reshaped = layout.reshaped(shape);
  if (!reshaped) fail<InternalError>("a reshape to {} needs a copy that is not there", shape);
  return *std::move(reshaped);
}

}  // namespace

Layout Layout::dense(const Shape& shape) {
  Dims strides(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return {shape, std::move(strides)};
}

bool Layout::is_dense() const { return collapsed().strides == Dims{1}; }

int64_t Layout::distinct_elements() const {
  if (shape.elements() == 0) return 0;
  int64_t count = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) count *= strides[axis] == 0 ? 1 : shape[axis];
  return count;
}

std::optional<Layout> Layout::reshaped(const Shape& to) const {
  const Layout runs = collapsed();
  Layout result{to, Dims(to.rank(), 0), offset};
  if (to.elements() == 0) return result;
  // Each evenly spaced run must be split exactly among some of the new axes.
  int run = -1;
  int64_t left = 1;
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == 1) continue;
    if (left == 1) left = runs.shape[++run];
    if (left % to[axis] != 0) return std::nullopt;
    left /= to[axis];
    result.strides[axis] = runs.strides[run] * left;
  }
  return result;
}

Layout Layout::permuted(const Axes& order) const {
  return {ir::permuted(shape.dims(), order), ir::permuted(strides, order), offset};
}

Layout Layout::window(const Shape& to, const Dims& start, const Dims& step) const {
  Layout result{to, strides, offset};
  for (int axis = 0; axis < to.rank(); ++axis) {
    result.offset += start[axis] * strides[axis];
    result.strides[axis] *= step[axis];
  }
  return result;
}

Layout Layout::collapsed() const {
  if (shape.elements() <= 1) return {{shape.elements()}, {1}, offset};
  Dims sizes;
  Dims steps;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!sizes.empty() && steps.back() == strides[axis] * shape[axis]) {
      sizes.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  return {std::move(sizes), std::move(steps), offset};
}

const Value& base_of(const Value& value) {
  const Value* base = &value;
  while (is_view((*base)->op)) base = (*base)->inputs.data();
  return *base;
}

Layout layout_of(const Value& value) {
  std::vector<const Node*> views;
  const Value* base = &value;
  for (; is_view((*base)->op); base = (*base)->inputs.data()) views.push_back(base->node.get());
  Layout layout = Layout::dense(base->shape());
  if ((*base)->op == Op::Constant) std::ranges::fill(layout.strides, 0);
  for (const Node* view : std::views::reverse(views)) layout = apply_view(*view, std::move(layout));
  return layout;
}

bool is_whole(const Value& value) {
  return value.shape().elements() == base_of(value).shape().elements() &&
         layout_of(value).is_dense();
}

}  // namespace impel::ir
