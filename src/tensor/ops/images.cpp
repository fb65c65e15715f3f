#include "tensor/ops/images.h"

#include <algorithm>

namespace impel::detail {
namespace {

// Keeps the arithmetic on sizes far from overflow.
constexpr int64_t kLargestOption = INT32_MAX;

Axes channels_last_order(int rank) {
  Axes order = ir::axes_between(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

Images::Images(std::string_view op, const Tensor& x) : op_(op), shape_(x.shape()) {
  if (axes() < 1 || axes() > 3) {
    fail("{}: the input must be [batch, channels] and one to three spatial axes, not {}", op,
         shape_);
  }
  if (!is_float(x.dtype())) fail("{} takes floats, not {}; cast it first", op, x.type());
  if (std::count(shape_.begin() + 2, shape_.end(), 0) != 0) {
    fail("{}: the input {} has an empty spatial axis", op, shape_);
  }
}

Dims Images::each(std::string_view name, const Spatial& option, int64_t least) const {
  Dims values = option.values.size() == 1 ? Dims(axes(), option.values[0]) : option.values;
  if (std::ssize(values) != axes()) {
    fail("{}: the {} {} does not fit the {} spatial axes of {}", op_, name, format_list(values),
         axes(), shape_);
  }
  for (const int64_t value : values) {
    if (value < least || value > kLargestOption) {
      fail("{}: the {} must be from {} to {}, not {}", op_, name, least, kLargestOption, value);
    }
  }
  return values;
}

int64_t Images::windows(int axis, int64_t extent, int64_t stride, int64_t padding) const {
  const int64_t padded = size(axis) + 2 * padding;
  if (extent > padded) {
    fail("{}: a window of {} is larger than axis {} of {}, which is {} with its padding", op_,
         extent, axis + 2, shape_, padded);
  }
  return (padded - extent) / stride + 1;
}

ir::Value to_channels_last(const Tensor& x) {
  return ir::permute(value_of(x), channels_last_order(x.rank()));
}

Tensor from_channels_last(const ir::Value& y) {
  return wrap(ir::permute(y, ir::inverse(channels_last_order(y.rank()))));
}

}  // namespace impel::detail
