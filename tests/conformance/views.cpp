#include "conformance/views.h"

#include "impel/ops.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

/// What lies around and between the elements of a view, and must never be read.
Scalar poison(const Tensor& x) { return is_float(x.dtype()) ? Scalar(kNan) : Scalar(101); }

Tensor swap_last_axes(const Tensor& x) { return x.rank() < 2 ? x : transpose(x); }

Tensor reverse_axes(const Tensor& x) {
  Axes order;
  for (int axis = x.rank() - 1; axis >= 0; --axis) order.push_back(axis);
  return permute(x, order);
}

Tensor flip_all(const Tensor& x) {
  Tensor y = x;
  for (int axis = 0; axis < x.rank(); ++axis) y = flip(y, axis);
  return y;
}

/// Only the last two axes get margins, since each multiplies the storage.
int first_framed_axis(const Tensor& x) { return x.rank() < 2 ? 0 : x.rank() - 2; }

Tensor frame(const Tensor& x) {
  Dims margin(x.rank(), 0);
  for (int axis = first_framed_axis(x); axis < x.rank(); ++axis) margin[axis] = 1;
  return pad(x, margin, margin, poison(x));
}

Tensor unframe(const Tensor& x) {
  Tensor y = x;
  for (int axis = first_framed_axis(x); axis < x.rank(); ++axis) y = slice(y, axis, 1, -1);
  return y;
}

Tensor interleave(const Tensor& x) { return stack({full(x.shape(), poison(x), x.dtype()), x}, -1); }

Tensor every_other(const Tensor& x) { return squeeze(slice(x, -1, 1, 2), -1); }

constexpr View kViews[] = {
    {"transposed", swap_last_axes, swap_last_axes},
    {"with axes reversed", reverse_axes, reverse_axes},
    {"sliced", frame, unframe},
    {"interleaved", interleave, every_other},
    {"flipped", flip_all, flip_all},
};

}  // namespace

std::span<const View> strided_views() { return kViews; }

}  // namespace impel::test
