// The usual layers, with PyTorch's names, weight shapes and initial distributions. A constructor
// throws `Error` for sizes or options that cannot work.
#pragma once
#include <functional>
#include <memory>

#include "impel/functional.h"
#include "impel/nn/module.h"

namespace impel::nn {

enum class Bias : uint8_t { No, Yes };

/// The update that `add_lora` gives a layer: `scale` times `b` [out, rank] times `a` [rank, in].
struct LowRankUpdate {
  Variable a;
  Variable b;
  double scale = 1;
  double dropout = 0;  ///< Of its input, in training.
};

/// [..., in] -> [..., out].
struct Linear : Layer {
  Linear(int64_t in, int64_t out, Bias with_bias = Bias::Yes);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable weight;  ///< [out, in], or [in, out] if `transposed`.
  Variable bias;
  bool transposed = false;  ///< Whether the weight is stored as GPT-2's are.
  LowRankUpdate lora;       ///< Its variables are undefined unless the layer has been adapted.
  bool compact = false;     ///< Whether `quantize` has replaced the weight by codes.
  Variable scales;          ///< Of those, if they are integers.
};

/// [batch, in, spatial...] -> [batch, out, spatial...]. Make one as `Conv2d` or its like.
class Conv : public Layer {
 public:
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable
      weight;  ///< [out, in / groups, kernel...]; if transposed, [in, out / groups, kernel...].
  Variable bias;

 protected:
  Conv(int axes, bool transposed, int64_t in, int64_t out, const Spatial& kernel,
       ConvOptions options, Bias with_bias);

 private:
  ConvOptions options_;
  bool transposed_;
};

template <int kAxes, bool kTransposed>
struct ConvNd : Conv {
  ConvNd(int64_t in, int64_t out, const Spatial& kernel, ConvOptions options = {},
         Bias with_bias = Bias::Yes)
      : Conv(kAxes, kTransposed, in, out, kernel, std::move(options), with_bias) {}
};

using Conv1d = ConvNd<1, false>;
using Conv2d = ConvNd<2, false>;
using Conv3d = ConvNd<3, false>;
using ConvTranspose1d = ConvNd<1, true>;
using ConvTranspose2d = ConvNd<2, true>;
using ConvTranspose3d = ConvNd<3, true>;

/// Integers [...] -> [..., width], as `take` finds them.
class Embedding : public Layer {
 public:
  /// The row `padding`, if there is one, starts as zeros and gets no gradient from this layer.
  Embedding(int64_t rows, int64_t width, std::optional<int64_t> padding = {});
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& indices) const override;

  Variable weight;  ///< [rows, width].
  /// As in `Linear`.
  bool compact = false;
  Variable scales;

 private:
  std::optional<int64_t> padding_;
};

/// Normalises the last axis.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(int64_t width, double epsilon = 1e-5, Bias with_bias = Bias::Yes);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable weight;
  Variable bias;

 private:
  double epsilon_;
};

/// Scales the last axis to a root mean square of 1.
class RMSNorm : public Layer {
 public:
  explicit RMSNorm(int64_t width, double epsilon = 1e-6);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable weight;

 private:
  double epsilon_;
};

/// Normalises [batch, channels, ...]: by the batch in training, else by its running statistics.
class BatchNorm : public Layer {
 public:
  explicit BatchNorm(int64_t channels, double epsilon = 1e-5, double momentum = 0.1);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable weight;
  Variable bias;
  Variable running_mean;
  Variable running_var;
  Variable num_batches_tracked;

 private:
  double epsilon_;
  double momentum_;
};

/// Normalises each sample of [batch, channels, ...] over each group of channels.
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t groups, int64_t channels, double epsilon = 1e-5);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Variable weight;
  Variable bias;

 private:
  int64_t groups_;
  double epsilon_;
};

/// Does nothing outside training.
class Dropout : public Layer {
 public:
  explicit Dropout(double probability = 0.5);
  void visit(Visitor& /*visitor*/) override {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

 private:
  double probability_;
};

struct MultiheadAttentionOptions {
  Causal causal = Causal::No;
  double dropout = 0;  ///< Of the attention weights, in training.
  Bias bias = Bias::Yes;
};

/// What steers one call of `MultiheadAttention`. Each is as in `AttentionOptions`, and optional.
struct AttentionMasks {
  Tensor mask = {};  ///< False hides a key, which is the opposite of PyTorch's `attn_mask`.
  Tensor bias = {};
  Tensor lengths = {};
};

/// Attention between sequences [batch, length, width]: PyTorch's, with `batch_first`.
class MultiheadAttention : public Layer {
 public:
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});
  void visit(Visitor& visitor) override;

  /// Self-attention.
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return attend(x); }
  [[nodiscard]] Tensor attend(const Tensor& x, const AttentionMasks& masks = {}) const;
  /// Attention from `query` to another sequence.
  [[nodiscard]] Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                              const AttentionMasks& masks = {}) const;

  Variable in_proj_weight;  ///< [3 * width, width]: for queries, then keys, then values.
  Variable in_proj_bias;
  Linear out_proj;

 private:
  [[nodiscard]] Tensor attend_projected(const Tensors& projected,
                                        const AttentionMasks& masks) const;

  int64_t heads_;
  MultiheadAttentionOptions options_;
};

/// A function with nothing to learn, as a layer.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function);
  void visit(Visitor& /*visitor*/) override {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return function_(x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

template <Tensor (*kFunction)(const Tensor&)>
struct Activation : Lambda {
  Activation() : Lambda(kFunction) {}
};

using ReLU = Activation<relu>;
using GELU = Activation<gelu>;
using SiLU = Activation<silu>;
using Sigmoid = Activation<sigmoid>;
using Tanh = Activation<tanh>;

struct LeakyReLU : Lambda {
  explicit LeakyReLU(double slope = 0.01);
};

struct Softmax : Lambda {
  explicit Softmax(int axis = -1);
};

/// By default, joins all axes but the batch.
struct Flatten : Lambda {
  explicit Flatten(int first = 1, int last = -1);
};

// Pooling works on one to three spatial axes.

struct MaxPool : Lambda {
  explicit MaxPool(const Spatial& window, const PoolOptions& options = {});
};

struct AvgPool : Lambda {
  explicit AvgPool(const Spatial& window, const PoolOptions& options = {});
};

struct AdaptiveMaxPool : Lambda {
  explicit AdaptiveMaxPool(const Spatial& size);
};

struct AdaptiveAvgPool : Lambda {
  explicit AdaptiveAvgPool(const Spatial& size);
};

/// Layers and plain functions, applied in turn. One without a name is called by its position.
///
///     Sequential model{Linear(784, 128), relu, {"head", Linear(128, 10)}};  // 0.weight, head.bias
class Sequential : public Layer {
 public:
  struct Stage {
    template <std::derived_from<Layer> L>
    Stage(L moved) : layer(std::make_shared<L>(std::move(moved))) {}
    /// Shares the layer, which may then be used elsewhere too.
    template <std::derived_from<Layer> L>
    Stage(std::shared_ptr<L> shared) : layer(std::move(shared)) {}
    Stage(Tensor (*function)(const Tensor&)) : Stage(Lambda(function)) {}
    template <class F>
      requires(!std::derived_from<F, Layer> && std::is_invocable_r_v<Tensor, F, const Tensor&>)
    Stage(F function) : Stage(Lambda(std::move(function))) {}
    Stage(std::string given_name, Stage stage)
        : name(std::move(given_name)), layer(std::move(stage.layer)) {}

    std::string name;
    std::shared_ptr<Layer> layer;
  };

  Sequential() = default;
  Sequential(std::initializer_list<Stage> stages);
  void visit(Visitor& visitor) override;
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  void add(Stage stage);
  [[nodiscard]] size_t size() const { return stages_.size(); }
  /// Throws `Error` if there is no such stage.
  [[nodiscard]] Layer& at(size_t position);

 private:
  std::vector<Stage> stages_;
};

}  // namespace impel::nn
