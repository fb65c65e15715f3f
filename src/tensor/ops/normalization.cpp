#include "impel/functional.h"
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

// Spelt as the norm's own statistics are, so that the compiler computes them once.
void update_statistics(const ir::Value& x, const Axes& axes, Variable& running_mean,
                       Variable& running_variance, double momentum) {
  const auto count = static_cast<double>(ir::count_over(x.shape(), axes));
  const ir::Value mean = ir::mean(x, axes);
  const ir::Value deviations = x - mean;
  const ir::Value unbiased = ir::mean(deviations * deviations, axes) * (count / (count - 1));
  move_statistics(running_mean, running_variance, wrap(mean), wrap(unbiased), momentum);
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
  if (const SharedStatistics* shared = SharedStatistics::active()) {
    const auto all = shared->normalize(wrap(wide), axes, options.epsilon);
    if (tracked) {
      move_statistics(running_mean, running_variance, all.mean, all.unbiased_variance,
                      options.momentum);
    }
    return affine.apply(all.y, weight, bias, x.dtype());
  }
  const int64_t count = ir::count_over(x.shape(), axes);
  if (count == 1) {
    fail("batch_norm: training needs more than one value a channel, but the input is {}",
         x.shape());
  }
  Tensor y = affine.apply(normalize(wide, axes, options.epsilon), weight, bias, x.dtype());
  if (tracked && count > 0) {
    update_statistics(wide, axes, running_mean, running_variance, options.momentum);
  }
  return y;
}

}  // namespace impel
