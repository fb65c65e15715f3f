// Matrix products and convolutions.
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Types infer_matmul(const Values& in, const Attrs& attrs) {
  const Shape& a = in[0].shape();
  const Shape& b = in[1].shape();
  expect(in[0].dtype() == in[1].dtype() && is_float(in[0].dtype()), "floats of one type");
  expect(a.with_dim(-2, 0) == b.with_dim(-2, 0).with_dim(-1, b[-2]), "matching matrices");
  const auto* wider = std::get_if<TensorType>(&attrs);
  return {{wider != nullptr ? wider->dtype : in[0].dtype(), a.with_dim(-1, b[-1])}};
}

Values matmul_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  return {matmul(dy[0], transpose(node.inputs[1])), matmul(transpose(node.inputs[0]), dy[0])};
}

int64_t matmul_flops(const Node& node) {
  return 2 * node.types[0].shape.elements() * node.inputs[0].shape()[-1];
}

// Each of the three convolution ops makes one of x, w and y from the other two.
template <Shape ConvAttrs::* kFirst, Shape ConvAttrs::* kSecond, Shape ConvAttrs::* kResult>
Types infer_conv(const Values& in, const Attrs& attrs) {
  const auto& conv = std::get<ConvAttrs>(attrs);
  expect(in[0].dtype() == in[1].dtype() && is_float(in[0].dtype()), "floats of one type");
  expect(in[0].shape() == conv.*kFirst && in[1].shape() == conv.*kSecond, "the recorded shapes");
  return {{in[0].dtype(), conv.*kResult}};
}

Values conv_gradient(const Node& node, const Values& /*y*/, const Values& dy) {
  const Value& x = node.inputs[0];
  const Value& w = node.inputs[1];
  return {make(Op::ConvInputGrad, {dy[0], w}, node.attrs),
          make(Op::ConvWeightGrad, {x, dy[0]}, node.attrs)};
}

Values conv_input_grad_gradient(const Node& node, const Values& /*x*/, const Values& dx) {
  const Value& y = node.inputs[0];
  const Value& w = node.inputs[1];
  return {make(Op::Conv, {dx[0], w}, node.attrs), make(Op::ConvWeightGrad, {dx[0], y}, node.attrs)};
}

Values conv_weight_grad_gradient(const Node& node, const Values& /*w*/, const Values& dw) {
  const Value& x = node.inputs[0];
  const Value& y = node.inputs[1];
  return {make(Op::ConvInputGrad, {y, dw[0]}, node.attrs), make(Op::Conv, {x, dw[0]}, node.attrs)};
}

constexpr auto kX = &ConvAttrs::x;
constexpr auto kW = &ConvAttrs::w;
constexpr auto kY = &ConvAttrs::y;

}  // namespace

const OpRecord matmul_op{"matmul", infer_matmul, matmul_gradient, matmul_flops};
const OpRecord conv_op{"conv", infer_conv<kX, kW, kY>, conv_gradient, conv_flops};
const OpRecord conv_input_grad_op{"conv_input_grad", infer_conv<kY, kW, kX>,
                                  conv_input_grad_gradient, conv_flops};
const OpRecord conv_weight_grad_op{"conv_weight_grad", infer_conv<kX, kY, kW>,
                                   conv_weight_grad_gradient, conv_flops};

}  // namespace impel::ir
