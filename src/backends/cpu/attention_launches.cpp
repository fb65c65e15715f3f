// Puts launches in the terms of the attention kernels in products/.
#include "backends/cpu/kernel.h"
#include "backends/cpu/products/attention.h"

namespace impel::cpu {
namespace {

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

Kernel prepare_attention(const Launch& launch, int threads) {
  const AttentionProblem problem = attention_problem(launch);
  if (launch.op == ir::Op::Attention) {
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
