#include "impel/shape.h"

#include <algorithm>

#include "base/fail.h"
#include "base/format.h"

namespace impel {
namespace {

// Low enough that byte counts, and sums of many of them, stay within 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 50;

size_t position(const Shape& shape, int axis) {
  if (axis < -shape.rank() || axis >= shape.rank()) fail("{} has no axis {}", shape, axis);
  return axis < 0 ? axis + shape.rank() : axis;
}

}  // namespace

Shape::Shape(Dims dims) : dims_(std::move(dims)) {
  int64_t extent = 1;  // Empty axes count as 1, so that strides cannot overflow either.
  for (const int64_t size : dims_) {
    if (size < 0) fail("the shape {} has a negative size", format_list(dims_));
    if (size > kMaxElements / extent) fail("the shape {} is too large", format_list(dims_));
    extent *= std::max<int64_t>(size, 1);
    elements_ *= size;
  }
}

int64_t Shape::operator[](int axis) const { return dims_[position(*this, axis)]; }

Shape Shape::with_dim(int axis, int64_t size) const {
  Dims dims = dims_;
  dims[position(*this, axis)] = size;
  return dims;
}

std::string to_string(const Shape& shape) { return format_list(shape.dims()); }

std::string to_string(const TensorType& type) {
  return to_string(type.dtype) + to_string(type.shape);
}

}  // namespace impel
