// The ops of neural networks, with PyTorch's shapes and results. Images are [batch, channels,
// spatial...], with one to three spatial axes. An undefined weight or bias is left out.
#pragma once
#include <optional>

#include "impel/ops.h"

namespace impel {

[[nodiscard]] Tensor relu(const Tensor& x);
[[nodiscard]] Tensor leaky_relu(const Tensor& x, double slope = 0.01);
[[nodiscard]] Tensor gelu(const Tensor& x);
/// GELU's tanh approximation, which GPT-2 was trained with.
[[nodiscard]] Tensor gelu_tanh(const Tensor& x);
[[nodiscard]] Tensor silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
[[nodiscard]] Tensor softplus(const Tensor& x);

/// Worked in f32 whatever the input's type, as are the norms below.
[[nodiscard]] Tensor softmax(const Tensor& x, int axis = -1);
[[nodiscard]] Tensor log_softmax(const Tensor& x, int axis = -1);

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
[[nodiscard]] Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

enum class Reduction : uint8_t { Mean, Sum, None };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::Mean;
  int64_t ignore = -100;
  double label_smoothing = 0;
};

/// The negative log-likelihood, in f32, of integer `labels` [...] under `logits` [..., classes].
/// `labels` may instead be probabilities [..., classes].
///
/// Pass raw scores: softmax is applied here. Rows labelled `ignore` add to neither the sum nor the
/// count; if all are, the mean is 0. Any other label outside [0, classes) throws when it is run.
[[nodiscard]] Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                                   const CrossEntropyOptions& options = {});

/// Normalises the last axis, or as many last axes as `weight` has.
[[nodiscard]] Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                                double epsilon = 1e-5);
[[nodiscard]] Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, double epsilon = 1e-6);
/// `weight` and `bias` are [channels].
[[nodiscard]] Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {},
                                const Tensor& bias = {}, double epsilon = 1e-5);

struct BatchNormOptions {
  bool training = false;
  double momentum = 0.1;
  double epsilon = 1e-5;
};

/// In training, normalises [batch, channels, ...] by the batch and moves the running statistics,
/// if they are defined. One value a channel is then an error, which leaves them untouched.
[[nodiscard]] Tensor batch_norm(const Tensor& x, Variable running_mean, Variable running_variance,
                                const Tensor& weight = {}, const Tensor& bias = {},
                                const BatchNormOptions& options = {});

/// Zeroes each element with `probability` and scales up the rest. The first axis is the batch: a
/// sample's mask depends on its place in the whole batch (see `Generator`).
[[nodiscard]] Tensor dropout(const Tensor& x, double probability);

/// One number for all the spatial axes, or one for each.
struct Spatial {
  Spatial(int64_t all) : values{all} {}
  Spatial(Dims each) : values(std::move(each)) {}
  Spatial(std::initializer_list<int64_t> each) : values(each) {}

  Dims values;
};

struct ConvOptions {
  Spatial stride = 1;
  Spatial padding = 0;
  Spatial dilation = 1;
  int64_t groups = 1;
  Spatial output_padding = 0;  ///< For `conv_transpose` alone.
};

/// `weight` is [out, in / groups, kernel...], and `bias` is [out].
[[nodiscard]] Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                          const ConvOptions& options = {});
/// `weight` is [in, out / groups, kernel...], and `bias` is [out].
[[nodiscard]] Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                    const ConvOptions& options = {});

struct PoolOptions {
  std::optional<Spatial> stride;  ///< By default, the window.
  Spatial padding = 0;
  Spatial dilation = 1;
  bool ceil_mode = false;
  bool count_padding = true;  ///< Whether an average's divisor counts the padding.
};

[[nodiscard]] Tensor max_pool(const Tensor& x, const Spatial& window,
                              const PoolOptions& options = {});
[[nodiscard]] Tensor avg_pool(const Tensor& x, const Spatial& window,
                              const PoolOptions& options = {});
/// Pools with whatever windows give the spatial `size`.
[[nodiscard]] Tensor adaptive_max_pool(const Tensor& x, const Spatial& size);
[[nodiscard]] Tensor adaptive_avg_pool(const Tensor& x, const Spatial& size);

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

struct ResizeOptions {
  Interpolation mode = Interpolation::Linear;
  bool align_corners = false;
};

/// PyTorch's `interpolate`, to the spatial `size` and without antialiasing.
[[nodiscard]] Tensor resize(const Tensor& x, const Spatial& size,
                            const ResizeOptions& options = {});

/// Which keys a query may see. `FromStart` is PyTorch's `is_causal`: query i sees keys 0 to i.
/// With `FromEnd` the last query sees the last valid key, as when decoding from a cache.
enum class Causal : uint8_t { No, FromStart, FromEnd };

struct AttentionOptions {
  Causal causal = Causal::No;
  Tensor mask;     ///< `Bool`, broadcast to [batch, heads, queries, keys]. False hides a key.
  Tensor bias;     ///< Broadcast likewise, and added to the scores.
  Tensor lengths;  ///< Integers [batch]: how many of the keys are not padding.
  std::optional<double> scale;  ///< By default, 1 / sqrt(depth).
  double dropout = 0;           ///< Of the attention weights.
  /// If the layer has more heads than these, on other ranks: how many come before and after.
  /// Dropout then draws as it would for the whole layer.
  int64_t heads_before = 0;
  int64_t heads_after = 0;
};

/// softmax(scale * q k' + bias) v, for `q` [batch, heads, queries, depth], `k` [batch, key_heads,
/// keys, depth] and `v` [batch, key_heads, keys, value_depth].
///
/// `key_heads` must divide `heads`. A query that sees no key gives zeros. The scores are never
/// stored whole, except to differentiate `bias` or to differentiate twice.
[[nodiscard]] Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                               const AttentionOptions& options = {});

}  // namespace impel
