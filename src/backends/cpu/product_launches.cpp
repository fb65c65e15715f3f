// Puts launches in the terms of the kernels in products/.
#include "backends/cpu/product_launches.h"

#include "backends/cpu/products/attention.h"
#include "backends/cpu/products/convolution.h"
#include "backends/cpu/products/matmul.h"

namespace impel::cpu {
namespace {

using ir::Op;

MatrixStrides matrix_strides(const Operand& operand) {
  const Dims& strides = operand.layout.strides;
  return {strides.end()[-2], strides.back(), Dims(strides.begin(), strides.end() - 2)};
}

Product matmul_for(const Operand& a, const Operand& b, int threads) {
  const MatmulProblem problem{.m = a.shape()[-2],
                              .n = b.shape()[-1],
                              .k = a.shape()[-1],
                              .batch = Dims(a.shape().begin(), a.shape().end() - 2),
                              .a = matrix_strides(a),
                              .b = matrix_strides(b)};
  return {matmul_workspace(problem, threads), std::bind_front(matmul, problem)};
}

ConvProblem conv_problem(const ir::ConvAttrs& conv) {
  ConvProblem problem{conv.x[0], conv.x[-1], conv.y[-1], conv.groups};
  const int spatial = conv.x.rank() - 2;
  for (int axis = 0; axis < spatial; ++axis) {
    problem.axes[3 - spatial + axis] = {conv.x[axis + 1],  conv.y[axis + 1],    conv.w[axis + 2],
                                        conv.stride[axis], conv.dilation[axis], conv.padding[axis]};
  }
  return problem;
}

AttentionProblem attention_problem(const Launch& launch) {
  const auto& options = std::get<ir::AttentionAttrs>(launch.attrs);
  const auto strides = [&](int input) {
    Strides4 result{};
    if (input >= 0) std::ranges::copy(launch.inputs[input].layout.strides, result.begin());
    return result;
  };
  const Shape& q = launch.inputs[0].shape();
  const Shape& v = launch.inputs[2].shape();
  return {.batch = q[0],
          .heads = q[2],
          .key_heads = v[2],
          .queries = q[1],
          .keys = v[1],
          .depth = q[3],
          .value_depth = v[3],
          .scale = options.scale,
          .causal = options.causal,
          .from_end = options.from_end,
          .dropout = options.dropout,
          .other_heads = options.other_heads,
          .q = strides(0),
          .k = strides(1),
          .v = strides(2),
          .bias = strides(options.bias),
          .mask = strides(options.mask)};
}

template <class T>
const T* optional_input(const Launch& launch, int input, Buffers buffers) {
  return input == ir::AttentionAttrs::kAbsent ? nullptr : data_of<T>(launch.inputs[input], buffers);
}

AttentionInputs attention_inputs(const Launch& launch, Buffers buffers) {
  const auto& options = std::get<ir::AttentionAttrs>(launch.attrs);
  return {data_of<float>(launch.inputs[0], buffers),
          data_of<float>(launch.inputs[1], buffers),
          data_of<float>(launch.inputs[2], buffers),
          optional_input<float>(launch, options.bias, buffers),
          optional_input<uint8_t>(launch, options.mask, buffers),
          optional_input<int32_t>(launch, options.lengths, buffers),
          optional_input<int64_t>(launch, options.random, buffers)};
}

}  // namespace

Product product_for(Op op, const ir::Attrs& attrs, const Launch& launch, int threads) {
  if (op == Op::Matmul) return matmul_for(launch.inputs[0], launch.inputs[1], threads);
  const ConvProblem problem = conv_problem(std::get<ir::ConvAttrs>(attrs));
  if (op == Op::Conv) {
    return {conv_forward_workspace(problem, threads), std::bind_front(conv_forward, problem)};
  }
  if (op == Op::ConvInputGrad) {
    return {conv_input_grad_workspace(problem, threads), std::bind_front(conv_input_grad, problem)};
  }
  return {conv_weight_grad_workspace(problem, threads),
          [problem](const float* x, const float* dy, float* dw, Epilogue, Resources resources) {
            conv_weight_grad(problem, x, dy, dw, resources);
          }};
}

Kernel prepare_product(const Launch& launch, int threads) {
  const Product product = product_for(launch.op, launch.attrs, launch, threads);
  return {product.workspace_bytes, [=, &launch](Buffers buffers, std::byte* workspace) {
            product.run(data_of<float>(launch.inputs[0], buffers),
                        data_of<float>(launch.inputs[1], buffers),
                        data_of<float>(launch.outputs[0], buffers), {}, {threads, workspace});
          }};
}

Kernel prepare_attention(const Launch& launch, int threads) {
  const AttentionProblem problem = attention_problem(launch);
  if (launch.op == Op::Attention) {
    return {attention_workspace(problem, threads),
            [=, &launch](Buffers buffers, std::byte* workspace) {
              attention(problem, attention_inputs(launch, buffers),
                        data_of<float>(launch.outputs[0], buffers),
                        data_of<float>(launch.outputs[1], buffers), {threads, workspace});
            }};
  }
  return {attention_grad_workspace(problem, threads),
          [=, &launch](Buffers buffers, std::byte* workspace) {
            const auto from_end = [&](int i) {
              return data_of<float>(launch.inputs.end()[i], buffers);
            };
            const auto grad = [&](int i) { return data_of<float>(launch.outputs[i], buffers); };
            attention_grad(problem, attention_inputs(launch, buffers), from_end(-3), from_end(-2),
                           from_end(-1), {grad(0), grad(1), grad(2)}, {threads, workspace});
          }};
}

}  // namespace impel::cpu
