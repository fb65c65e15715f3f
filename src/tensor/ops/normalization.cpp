#include "impel/functional.h"
#include "impel/gradient.h"
#include "tensor/collectives.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

namespace {

Tensor along_axis(std::string_view name, ir::Op op, const Tensor& x, int axis) {
  const ir::AxisAttrs along{resolve_axis(name, axis, x.shape())};
  return cast(wrap(ir::make(op, {widened(name, x)}, along)), x.dtype());
}

Tensor normalize(const ir::Value& x, Axes axes, double epsilon, bool center = true) {
  // Rounded here, so that every back end adds the same number.
  const ir::NormalizeAttrs attrs{std::move(axes), static_cast<float>(epsilon), center};
  return wrap(ir::make(ir::Op::Normalize, {x}, attrs));
}

// The scale and shift after a norm: each undefined, or of `shape`, and applied as if of `dims`.
struct Affine {
  std::string_view op;
  Shape input;
  Shape shape;
  Dims dims;

  [[nodiscard]] Tensor fit(std::string_view role, const Tensor& x) const {
    if (x.shape() != shape)
      fail("{}: the input {} needs a {} of {}, not {}", op, input, role, shape, x.shape());
    return reshape(cast(x, DType::F32), dims);
  }

  [[nodiscard]] Tensor apply(Tensor y, const Tensor& weight, const Tensor& bias,
                             DType dtype) const {
    if (weight.defined()) y = y * fit("weight", weight);
    if (bias.defined()) y = y + fit("bias", bias);
    return cast(y, dtype);
  }
};

Affine per_channel(std::string_view op, const Tensor& x) {
  if (x.rank() < 2) fail("{}: the input must be [batch, channels, ...], not {}", op, x.shape());
  return {op, x.shape(), {x.dim(1)}, Shape(Dims(x.rank(), 1)).with_dim(1, x.dim(1)).dims()};
}

Tensor last_axes_norm(std::string_view op, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, double epsilon, bool center) {
  const Tensor& parameter = weight.defined() ? weight : bias;
  const int count = parameter.defined() ? std::max(parameter.rank(), 1) : 1;
  if (x.rank() == 0) fail("{}: a scalar has no axis to normalise", op);
  const Dims dims(x.shape().end() - std::min(count, x.rank()), x.shape().end());
  if (parameter.defined() && parameter.shape() != dims) {
    fail("{}: the {} {} must match the last axes of {}", op, weight.defined() ? "weight" : "bias",
         parameter.shape(), x.shape());
  }
  const Tensor y =
      normalize(widened(op, x), ir::axes_between(x.rank() - count, x.rank()), epsilon, center);
  return Affine{op, x.shape(), dims, dims}.apply(y, weight, bias, x.dtype());
}

void move_statistics(Variable& running_mean, Variable& running_variance, const Tensor& mean,
                     const Tensor& variance, double momentum) {
  const auto moved = [&](const Variable& running, const Tensor& batch) {
    const Tensor old = cast(running, DType::F32);
    return cast(old * (1 - momentum) + flatten(batch) * momentum, running.dtype());
  };
  const Tensors next{moved(running_mean, mean), moved(running_variance, variance)};
  eval(next);
  running_mean.assign(next[0]);
  running_variance.assign(next[1]);
}

// Gives y, and then the moments. With the scale and the shift inside it, the two sums that x's
// gradient takes are also their gradients, and nothing but x need be kept.
Function training_batch_norm(const Axes& axes, double epsilon) {
  const SharedStatistics* const active = SharedStatistics::active();
  const std::optional<Sharing> shared =
      active != nullptr ? std::optional(active->sharing) : std::nullopt;
  const auto scale_of = [=](const Moments& moments) {
    return 1 / sqrt(moments.variance + epsilon);
  };
  const auto forward = [=](const Tensors& in) -> Tensors {
    const Moments moments = shared ? shared->moments_of(in[0], axes) : moments_of(in[0], axes);
    return {(in[0] - moments.mean) * (scale_of(moments) * in[1]) + in[2], moments.mean,
            moments.variance, moments.count};
  };
  const auto backward = [=](const Tensors& in, const Tensors& out,
                            const Tensors& grads) -> Tensors {
    // Worked out again, the moments can be differentiated. The compiler computes them once.
    const Moments moments = shared ? Moments{out[1], out[2], out[3]} : moments_of(in[0], axes);
    const Tensor scale = scale_of(moments);
    const Tensor& dy = grads[0];
    const Tensor bias_grad = wrap(ir::sum(value_of(dy), axes));
    const Tensor deviations = in[0] - moments.mean;
    const Tensor weight_grad = wrap(ir::sum(value_of(dy * deviations), axes)) * scale;
    const Tensors totals =
        shared ? shared->totals_of({bias_grad, weight_grad}) : Tensors{bias_grad, weight_grad};
    const Tensor gain = shared ? scale * in[1] * shared->counts : scale * in[1];
    const Tensor offset = totals[0] / moments.count;
    const Tensor slope = totals[1] * scale / moments.count;
    return {(dy - deviations * slope - offset) * gain, weight_grad, bias_grad};
  };
  return custom_op("batch_norm", forward, backward);
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) {
  return along_axis("softmax", ir::Op::Softmax, x, axis);
}

Tensor log_softmax(const Tensor& x, int axis) {
  return along_axis("log_softmax", ir::Op::LogSoftmax, x, axis);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  return last_axes_norm("layer_norm", x, weight, bias, epsilon, true);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon) {
  return last_axes_norm("rms_norm", x, weight, {}, epsilon, false);
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const Affine affine = per_channel("group_norm", x);
  if (groups < 1 || x.dim(1) % groups != 0) {
    fail("group_norm: {} channels do not divide into {} groups", x.dim(1), groups);
  }
  // The channels are only split, not joined with the pixels, so any layout will do.
  Dims dims = x.shape().with_dim(1, x.dim(1) / groups).dims();
  dims.insert(dims.begin() + 1, groups);
  const Tensor y = normalize(ir::reshape(widened("group_norm", x), dims),
                             ir::axes_between(2, x.rank() + 1), epsilon);
  return affine.apply(reshape_like(y, x), weight, bias, x.dtype());
}

Tensor batch_norm(const Tensor& x, Variable running_mean, Variable running_variance,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const Affine affine = per_channel("batch_norm", x);
  const ir::Value wide = widened("batch_norm", x);
  const bool tracked = running_mean.defined() && running_variance.defined();
  if (!tracked && (!options.training || running_mean.defined() || running_variance.defined())) {
    fail("batch_norm: it needs both running statistics or, in training, neither");
  }
  const Tensor mean = tracked ? affine.fit("running mean", running_mean) : Tensor();
  const Tensor variance = tracked ? affine.fit("running variance", running_variance) : Tensor();
  if (!options.training) {
    const Tensor y = (wrap(wide) - mean) * rsqrt(variance + options.epsilon);
    return affine.apply(y, weight, bias, x.dtype());
  }

  Axes axes = ir::axes_between(0, x.rank());
  axes.erase(axes.begin() + 1);
  const bool is_shared = SharedStatistics::active() != nullptr;
  const int64_t count = ir::count_over(x.shape(), axes);
  if (count == 1 && !is_shared) {
    fail("batch_norm: training needs more than one value a channel, but the input is {}",
         x.shape());
  }
  const Tensors out = training_batch_norm(axes, options.epsilon)(
      {wrap(wide), weight.defined() ? affine.fit("weight", weight) : ones(affine.dims),
       bias.defined() ? affine.fit("bias", bias) : zeros(affine.dims)});
  if (tracked && count > 0) {
    const Tensor unbiased = out[2] * (out[3] / maximum(out[3] - 1, 1));
    move_statistics(running_mean, running_variance, out[1], unbiased, options.momentum);
  }
  return cast(out[0], x.dtype());
}

}  // namespace impel
