#include <algorithm>

#include "tensor/ops/images.h"

namespace impel {

using namespace detail;

namespace {

// The attributes but for the two activations' shapes.
ir::ConvAttrs resolve(const Images& images, const Tensor& weight, const ConvOptions& options) {
  if (weight.rank() != images.axes() + 2) {
    fail(
        "{}: the input {} and the weight {} differ in rank.{}", images.op(), images.shape(),
        weight.shape(),
        weight.rank() == images.axes() + 3 ? " Is the input's batch or channel axis missing?" : "");
  }
  if (std::count(weight.shape().begin() + 2, weight.shape().end(), 0) != 0) {
    fail("{}: the weight {} has an empty kernel", images.op(), weight.shape());
  }
  if (options.groups < 1 || weight.dim(0) % options.groups != 0) {
    fail("{}: the weight {} does not divide into {} groups", images.op(), weight.shape(),
         options.groups);
  }
  return {.w = weight.shape(),
          .stride = images.each("stride", options.stride, 1),
          .padding = images.each("padding", options.padding, 0),
          .dilation = images.each("dilation", options.dilation, 1),
          .groups = options.groups};
}

int64_t extent(const ir::ConvAttrs& conv, int axis) {
  return (conv.w[axis + 2] - 1) * conv.dilation[axis] + 1;
}

void check_channels(const Images& images, const Tensor& x, const ir::ConvAttrs& conv,
                    int64_t wanted) {
  if (x.dim(1) == wanted) return;
  fail("{}: the input {} has {} channels, but the weight {} with groups = {} takes {}", images.op(),
       x.shape(), x.dim(1), conv.w, conv.groups, wanted);
}

Tensor run(const Images& images, ir::Op op, const Tensor& x, const Tensor& weight,
           const Tensor& bias, ir::ConvAttrs conv, const Shape& result) {
  if (bias.defined() && bias.shape() != Shape{result[-1]}) {
    fail("{}: the bias must be [{}], not {}", images.op(), result[-1], bias.shape());
  }
  const DType dtype = promote(x.dtype(), weight.dtype());
  const ir::Value input = to_channels_last(cast(x, dtype));
  conv.x = op == ir::Op::Conv ? input.shape() : result;
  conv.y = op == ir::Op::Conv ? result : input.shape();
  const Tensor y = wrap(ir::make(op, {input, value_of(cast(weight, dtype))}, std::move(conv)));
  return from_channels_last(value_of(bias.defined() ? y + bias : y));
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Images images("conv", x);
  const ir::ConvAttrs attrs = resolve(images, weight, options);
  check_channels(images, x, attrs, weight.dim(1) * options.groups);
  if (images.each("output padding", options.output_padding, 0) != Dims(images.axes(), 0)) {
    fail("conv: output padding is for conv_transpose alone");
  }
  Dims dims{x.dim(0)};
  for (int axis = 0; axis < images.axes(); ++axis) {
    dims.push_back(
        images.windows(axis, extent(attrs, axis), attrs.stride[axis], attrs.padding[axis]));
  }
  dims.push_back(weight.dim(0));
  return run(images, ir::Op::Conv, x, weight, bias, attrs, dims);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvOptions& options) {
  const Images images("conv_transpose", x);
  const ir::ConvAttrs attrs = resolve(images, weight, options);
  check_channels(images, x, attrs, weight.dim(0));
  const Dims extra = images.each("output padding", options.output_padding, 0);
  Dims dims{x.dim(0)};
  for (int axis = 0; axis < images.axes(); ++axis) {
    if (extra[axis] >= std::max(attrs.stride[axis], attrs.dilation[axis])) {
      fail("conv_transpose: the output padding {} must be less than the stride or the dilation",
           extra[axis]);
    }
    dims.push_back((images.size(axis) - 1) * attrs.stride[axis] + extent(attrs, axis) +
                   extra[axis] - 2 * attrs.padding[axis]);
    if (dims.back() < 1) {
      fail("conv_transpose: the padding {} leaves nothing of the result", attrs.padding[axis]);
    }
  }
  dims.push_back(weight.dim(1) * options.groups);
  return run(images, ir::Op::ConvInputGrad, x, weight, bias, attrs, dims);
}

}  // namespace impel
