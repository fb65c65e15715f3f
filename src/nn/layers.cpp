// The layers that have weights or a mode.
#include "impel/nn/layers.h"

#include <cmath>

#include "base/format.h"
#include "impel/nn/init.h"
#include "nn/checks.h"
#include "nn/compact.h"

namespace impel::nn {
namespace {

// PyTorch draws both the weight and the bias from within 1 / sqrt(fan in).
void draw(Variable& weight, Variable& bias, const Shape& shape, int64_t out, Bias with_bias) {
  const int64_t fan_in = shape.elements() / shape[0];
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  weight = Variable(uniform(shape, -bound, bound));
  if (with_bias == Bias::Yes) bias = Variable(uniform({out}, -bound, bound));
}

Variable make_buffer(const Tensor& initial) {
  Variable buffer(initial);
  buffer.set_trainable(false);
  return buffer;
}

Variable make_scale(std::string_view owner, int64_t size, double epsilon) {
  check_size(owner, "the size", size);
  check_not_negative(owner, "epsilon", epsilon);
  return Variable(ones({size}));
}

void check_groups(std::string_view owner, int64_t groups, int64_t channels) {
  check_size(owner, "the number of channels", channels);
  check_size(owner, "the number of groups", groups);
  if (channels % groups != 0) {
    fail("{}: {} channels cannot be split into {} equal groups.", owner, channels, groups);
  }
}

Dims kernel_sizes(std::string_view owner, int axes, const Spatial& kernel) {
  for (const int64_t size : kernel.values) check_size(owner, "the kernel's size", size);
  if (kernel.values.size() == 1) return Dims(axes, kernel.values.front());
  if (std::ssize(kernel.values) != axes) {
    fail("{}: the kernel {} must have one size, or one for each spatial axis.", owner,
         format_list(kernel.values));
  }
  return kernel.values;
}

}  // namespace

Linear::Linear(int64_t in, int64_t out, Bias with_bias) {
  check_size("Linear", "the number of inputs", in);
  check_size("Linear", "the number of outputs", out);
  draw(weight, bias, {out, in}, out, with_bias);
}

void Linear::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.parameter("bias", bias);
  visitor.buffer("weight_scales", scales);
  visitor.parameter("lora_A.weight", lora.a);
  visitor.parameter("lora_B.weight", lora.b);
}

Tensor Linear::forward(const Tensor& x) const {
  Tensor y = compact ? compact_linear(x, weight, scales)
                     : linear(x, transposed ? transpose(weight) : weight, bias);
  if (compact && bias.defined()) y = y + bias;
  if (!lora.a.defined()) return y;
  const Tensor input = training() ? dropout(x, lora.dropout) : x;
  return y + linear(linear(input, lora.a) * lora.scale, lora.b);
}

Conv::Conv(int axes, bool transposed, int64_t in, int64_t out, const Spatial& kernel,
           ConvOptions options, Bias with_bias)
    : options_(std::move(options)), transposed_(transposed) {
  const std::string name = fmt::format("Conv{}{}d", transposed ? "Transpose" : "", axes);
  const int64_t groups = options_.groups;
  check_groups(name, groups, in);
  check_groups(name, groups, out);
  Dims sizes = transposed ? Dims{in, out / groups} : Dims{out, in / groups};
  for (const int64_t size : kernel_sizes(name, axes, kernel)) sizes.push_back(size);
  draw(weight, bias, sizes, out, with_bias);
}

void Conv::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.parameter("bias", bias);
}

Tensor Conv::forward(const Tensor& x) const {
  return transposed_ ? conv_transpose(x, weight, bias, options_) : conv(x, weight, bias, options_);
}

Embedding::Embedding(int64_t rows, int64_t width, std::optional<int64_t> padding)
    : padding_(padding) {
  check_size("Embedding", "the number of rows", rows);
  check_size("Embedding", "the width", width);
  if (padding && (*padding < 0 || *padding >= rows)) {
    fail("Embedding: the padding row must be from 0 to {}, not {}.", rows - 1, *padding);
  }
  const Tensor initial = normal({rows, width});
  weight = Variable(padding ? where(unsqueeze(arange(rows), 1) == *padding, 0, initial) : initial);
}

void Embedding::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.buffer("weight_scales", scales);
}

Tensor Embedding::forward(const Tensor& indices) const {
  if (compact) return compact_rows(weight, scales, indices);
  const Tensor rows = take(weight, indices);
  return padding_ ? where(unsqueeze(indices, -1) == *padding_, stop_gradient(rows), rows) : rows;
}

LayerNorm::LayerNorm(int64_t width, double epsilon, Bias with_bias)
    : weight(make_scale("LayerNorm", width, epsilon)), epsilon_(epsilon) {
  if (with_bias == Bias::Yes) bias = Variable(zeros({width}));
}

void LayerNorm::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.parameter("bias", bias);
}

Tensor LayerNorm::forward(const Tensor& x) const { return layer_norm(x, weight, bias, epsilon_); }

RMSNorm::RMSNorm(int64_t width, double epsilon)
    : weight(make_scale("RMSNorm", width, epsilon)), epsilon_(epsilon) {}

void RMSNorm::visit(Visitor& visitor) { visitor.parameter("weight", weight); }

Tensor RMSNorm::forward(const Tensor& x) const { return rms_norm(x, weight, epsilon_); }

BatchNorm::BatchNorm(int64_t channels, double epsilon, double momentum)
    : weight(make_scale("BatchNorm", channels, epsilon)),
      bias(zeros({channels})),
      running_mean(make_buffer(zeros({channels}))),
      running_var(make_buffer(ones({channels}))),
      num_batches_tracked(zeros({}, DType::I64)),
      epsilon_(epsilon),
      momentum_(momentum) {
  check_share("BatchNorm", "momentum", momentum);
}

void BatchNorm::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.parameter("bias", bias);
  visitor.buffer("running_mean", running_mean);
  visitor.buffer("running_var", running_var);
  visitor.buffer("num_batches_tracked", num_batches_tracked);
}

Tensor BatchNorm::forward(const Tensor& x) const {
  Tensor y = batch_norm(x, running_mean, running_var, weight, bias,
                        {.training = training(), .momentum = momentum_, .epsilon = epsilon_});
  if (training()) {
    Variable batches = num_batches_tracked;
    batches.assign(batches + 1);
  }
  return y;
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, double epsilon)
    : weight(make_scale("GroupNorm", channels, epsilon)),
      bias(zeros({channels})),
      groups_(groups),
      epsilon_(epsilon) {
  check_groups("GroupNorm", groups, channels);
}

void GroupNorm::visit(Visitor& visitor) {
  visitor.parameter("weight", weight);
  visitor.parameter("bias", bias);
}

Tensor GroupNorm::forward(const Tensor& x) const {
  return group_norm(x, groups_, weight, bias, epsilon_);
}

Dropout::Dropout(double probability) : probability_(probability) {
  check_share("Dropout", "the probability", probability);
}

Tensor Dropout::forward(const Tensor& x) const {
  return probability_ > 0 && training() ? dropout(x, probability_) : x;
}

}  // namespace impel::nn
