// Puts launches in the terms of the kernels in products/, and chooses among those.
#include "backends/cpu/product_launches.h"

#include <fmt/ranges.h>

#include <atomic>

#include "backends/cpu/products/compact_matmul.h"
#include "backends/cpu/products/half_matmul.h"
#include "backends/cpu/products/integer_conv.h"
#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

using ir::Op;
using PackedPtr = std::shared_ptr<runtime::PackedInput>;

PackedPtr packed_input(const Operand& weights, Packing packing, int threads) {
  const ir::Layout& layout = weights.layout;
  // The first axes that a batch adds make no difference.
  const size_t first =
      std::ranges::find_if(layout.strides, std::identity{}) - layout.strides.begin();
  return std::make_shared<runtime::PackedInput>(runtime::PackedInput{
      .input = weights.buffer,
      .form = fmt::format("{} {} from {}: {}", std::span(layout.shape.dims()).subspan(first),
                          std::span(layout.strides).subspan(first), layout.offset, packing.form),
      .bytes = packing.floats * int64_t{sizeof(float)},
      .pack = [pack = std::move(packing.pack), threads,
               offset = layout.offset * size_of(weights.dtype)](const std::byte* input,
                                                                std::byte* to) {
        pack(input + offset, reinterpret_cast<float*>(to), threads);
      }});
}

const float* weights_of(const Launch& launch, const PackedPtr& packed, Buffers buffers) {
  return packed ? reinterpret_cast<const float*>(packed->data)
                : data_of<float>(launch.inputs[1], buffers);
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

Product convolution_for(const ConvProblem& problem, Direction direction, const Launch& launch,
                        int threads) {
  PackedPtr packed;
  if (problem.packed) {
    Packing packing = conv_packing(problem, direction);
    packing.form += fmt::format(", in {} groups, {}", problem.groups,
                                direction == Direction::Forward ? "forward" : "backward");
    packed = packed_input(launch.inputs[1], std::move(packing), threads);
  }
  return {conv_workspace(problem, direction, threads),
          [=, &launch](Buffers buffers, float* out, Epilogue epilogue, Resources resources) {
            convolve(problem, direction, data_of<float>(launch.inputs[0], buffers),
                     weights_of(launch, packed, buffers), out, epilogue, resources);
          },
          packed};
}

bool is_moderate(const Operand& x, Buffers buffers, int threads) {
  const int64_t count = x.shape().elements();
  std::atomic<bool> moderate = true;
  parallel(threads_worth(count / kLineFloats, threads), [&](Worker worker) {
    const Range mine = worker.share(count);
    if (!are_moderate(data_of<float>(x, buffers) + mine.begin, mine.size())) moderate = false;
  });
  return moderate;
}

// Its transforms would spread a NaN, an infinity or an overflow to results that never meet it.
Product winograd_for(ConvProblem problem, Direction direction, const Launch& launch, int threads) {
  const Product fast = convolution_for(problem, direction, launch, threads);
  problem.method = ConvMethod::Direct;
  problem.packed = false;
  const Product direct = convolution_for(problem, direction, launch, threads);
  return {std::max(fast.workspace_bytes, direct.workspace_bytes),
          [=, &launch](Buffers buffers, float* out, Epilogue epilogue, Resources resources) {
            const Product& chosen = is_moderate(launch.inputs[0], buffers, threads) ? fast : direct;
            chosen.run(buffers, out, epilogue, resources);
          },
          fast.packed};
}

Product weight_grad_for(const ConvProblem& problem, const Launch& launch, int threads) {
  return {conv_weight_grad_workspace(problem, threads),
          [=, &launch](Buffers buffers, float* dw, Epilogue, Resources resources) {
            conv_weight_grad(problem, data_of<float>(launch.inputs[0], buffers),
                             data_of<float>(launch.inputs[1], buffers), dw, resources);
          }};
}

Product integer_conv_for(const ConvProblem& problem, const Launch& launch, int threads) {
  const Operand& weights = launch.inputs[1];
  const Operand& x = launch.inputs[0];
  const IntegerConv conv{problem,
                         x.dtype,
                         weights.dtype,
                         {weights.layout.strides[0], weights.layout.strides[1]},
                         x.layout.offset % 4 == 0};
  const PackedPtr packed =
      problem.packed ? packed_input(weights, integer_conv_packing(conv), threads) : nullptr;
  return {integer_conv_workspace(conv, threads),
          [=, &launch](Buffers buffers, float* y, Epilogue epilogue, Resources resources) {
            const std::byte* w =
                packed ? packed->data : runtime::address_of(launch.inputs[1], buffers);
            integer_conv(conv, runtime::address_of(launch.inputs[0], buffers), w, y, epilogue,
                         resources);
          },
          packed, integer_conv_share(conv)};
}

MatrixStrides matrix_strides(const Operand& operand) {
  const Dims& strides = operand.layout.strides;
  return {strides.end()[-2], strides.back(), Dims(strides.begin(), strides.end() - 2)};
}

// With packed weights, it is the convolution in which each row is a pixel.
std::optional<Product> packed_matmul_for(const MatmulProblem& matmul, const Launch& launch,
                                         int threads, bool sweeps) {
  // With fewer rows the weights are best read in place, and with more, packing costs nothing.
  constexpr int64_t kFewestRows = 5;
  constexpr int64_t kMostRows = 1024;
  const Operand& a = launch.inputs[0];
  const Operand& b = launch.inputs[1];
  const int64_t rows = a.shape().with_dim(-1, 1).elements();
  const bool by_rows = matmul.b.column == 1 && matmul.b.row == matmul.n;
  const bool by_columns = matmul.b.row == 1 && matmul.b.column == matmul.k;
  if (!b.steady || rows < kFewestRows || rows > kMostRows || !a.layout.is_dense() ||
      b.layout.distinct_elements() != matmul.k * matmul.n || !(by_rows || by_columns)) {
    return std::nullopt;
  }
  ConvProblem problem{.in_channels = by_rows ? matmul.n : matmul.k,
                      .out_channels = by_rows ? matmul.k : matmul.n,
                      .packed = true,
                      .sweeps = sweeps};
  problem.axes.back() = {.input = rows, .output = rows};
  return convolution_for(problem, by_rows ? Direction::Backward : Direction::Forward, launch,
                         threads);
}

Product half_matmul_for(const MatmulProblem& problem, const Launch& launch, int threads) {
  return {.workspace_bytes = half_matmul_workspace(problem, threads),
          .run =
              [=, &launch](Buffers buffers, float* c, Epilogue epilogue, Resources resources) {
                half_matmul(problem, data_of<uint16_t>(launch.inputs[0], buffers),
                            data_of<uint16_t>(launch.inputs[1], buffers), c, epilogue, resources);
              },
          .share_of_flops = 0.5};
}

Product matmul_for(const Launch& launch, int threads, bool sweeps) {
  const Operand& a = launch.inputs[0];
  const Operand& b = launch.inputs[1];
  const MatmulProblem problem{.m = a.shape()[-2],
                              .n = b.shape()[-1],
                              .k = a.shape()[-1],
                              .batch = Dims(a.shape().begin(), a.shape().end() - 2),
                              .a = matrix_strides(a),
                              .b = matrix_strides(b)};
  if (a.dtype == DType::BF16) return half_matmul_for(problem, launch, threads);
  if (auto packed = packed_matmul_for(problem, launch, threads, sweeps)) return *std::move(packed);
  return {matmul_workspace(problem, threads),
          [=, &launch](Buffers buffers, float* c, Epilogue epilogue, Resources resources) {
            matmul(problem, data_of<float>(launch.inputs[0], buffers),
                   data_of<float>(launch.inputs[1], buffers), c, epilogue, resources);
          }};
}

}  // namespace

Product product_for(Op op, const ir::Attrs& attrs, const Launch& launch, int threads, bool sweeps) {
  if (op == Op::Matmul) return matmul_for(launch, threads, sweeps);
  ConvProblem problem = conv_problem(std::get<ir::ConvAttrs>(attrs));
  problem.packed = op != Op::ConvWeightGrad && launch.inputs[1].steady;
  problem.sweeps = sweeps;
  if (op == Op::IntegerConv) return integer_conv_for(problem, launch, threads);

  const Direction direction = op == Op::Conv ? Direction::Forward : Direction::Backward;
  const double share = winograd_share(problem);
  if (share < 1) problem.method = ConvMethod::Winograd;
  Product product = op == Op::ConvWeightGrad ? weight_grad_for(problem, launch, threads)
                    : share < 1              ? winograd_for(problem, direction, launch, threads)
                                             : convolution_for(problem, direction, launch, threads);
  product.share_of_flops = std::min(share, 1.0);
  return product;
}

Kernel prepare_product(const Launch& launch, int threads) {
  const Product product = product_for(launch.op, launch.attrs, launch, threads, false);
  return {product.workspace_bytes,
          [=, &launch](Buffers buffers, std::byte* workspace) {
            product.run(buffers, data_of<float>(launch.outputs[0], buffers), {},
                        {threads, workspace});
          },
          product.packed, product.share_of_flops};
}

Kernel prepare_compact_matmul(const Launch& launch, int threads) {
  const Shape& x = launch.inputs[0].shape();
  const GemmSize size{x[0], launch.outputs[0].shape()[1], x[1]};
  return {compact_matmul_workspace(size, threads),
          [=, &launch](Buffers buffers, std::byte* workspace) {
            const std::vector<Operand>& in = launch.inputs;
            const CompactRows weights{ir::coding_of(in[1].dtype), data_of<uint8_t>(in[1], buffers),
                                      in.size() > 2 ? data_of<uint16_t>(in[2], buffers) : nullptr,
                                      size.k};
            compact_matmul(size, data_of<float>(in[0], buffers), weights,
                           data_of<float>(launch.outputs[0], buffers), {threads, workspace});
          }};
}

}  // namespace impel::cpu
