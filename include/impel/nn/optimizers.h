#pragma once
#include <functional>

#include "impel/nn/losses.h"
#include "impel/nn/module.h"
#include "impel/nn/schedules.h"

namespace impel::nn {

class Holding;

/// Turns gradients into changes of weights. All its state is in variables, which take no memory
/// until they are used, so an update can be part of a compiled step:
///
///     AdamW optimizer(model.parameters(), {.learning_rate = 3e-4});
///     auto step = compile([&](const Tensor& x, const Tensor& y) {
///       return optimizer.minimize([&] { return cross_entropy_loss(model(x), y).mean(); });
///     });
///
/// Parameters may be frozen and unfrozen at any time; a compiled step notices.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Frozen or not, each once.
  [[nodiscard]] const NamedVariables& parameters() const { return parameters_; }
  /// The parameters that are not frozen, for `value_and_grad`.
  [[nodiscard]] Variables trainable() const;

  /// Takes a step, given a gradient for each of `trainable()`. If `when`, a `Bool` scalar, is given
  /// and is false, nothing changes, not even the count of steps.
  void update(const Tensors& grads, const Tensor& when = {});

  /// Differentiates `loss`, takes a step, and returns the loss as it was before.
  Tensor minimize(const std::function<Tensor()>& loss);

  /// The number of updates made, an i64 scalar.
  [[nodiscard]] Tensor steps() const { return steps_.value(); }
  /// The rate of the next update, schedule included, an f32 scalar.
  [[nodiscard]] Tensor learning_rate() const { return learning_rate(steps_); }
  /// The rate of the update that follows `step` others, an i64 scalar.
  [[nodiscard]] Tensor learning_rate(const Tensor& step) const;
  /// Sets the rate that the schedule scales, also for steps already compiled.
  void set_learning_rate(double rate);

  /// What resuming needs: "steps", "learning_rate", "parameter_steps" and, for each parameter that
  /// is not frozen or was once trained, entries such as "fc.weight.exp_avg".
  [[nodiscard]] NamedVariables state() const;
  /// As `load_values`.
  void load_state(const NamedTensors& entries);

  /// Its kind and options as text, apart from the rate, so that resuming can name what changed.
  [[nodiscard]] virtual std::map<std::string, std::string> settings() const { return {}; }

 protected:
  /// One parameter's part in an update, all in f32. A rule replaces `weight` and `moments`.
  ///
  /// A rank may be given only some of the elements, flattened, so a rule must treat each by itself.
  /// If it needs the L2 norms of whole tensors, it lists them, and does the rest in `finish`.
  struct Update {
    int64_t index;  ///< Its place in `parameters()`.
    Tensor grad;
    Tensor weight;
    Tensors moments;
    Tensors norms_of = {};
    std::function<void(Update&, const Tensors& norms)> finish = {};
  };
  using Rule = std::function<void(Update&)>;

  /// Each parameter gets a tensor of zeros for each of `moments`. An empty `schedule` is constant.
  Optimizer(const NamedVariables& parameters, std::vector<std::string> moments, double rate,
            Schedule schedule);

  /// Works out what all parameters share in this update, and gives what to do for each. `counts`,
  /// f32 [parameters], says how many updates each has had, this one included.
  [[nodiscard]] virtual Rule rule(const Tensor& rate, const Tensor& counts) const = 0;

 private:
  friend class Holding;

  void update(const Tensors& grads, const Tensor& when, Holding& holding);
  void commit(const Update& update, const Tensor& when, Holding& holding);

  NamedVariables parameters_;
  std::vector<std::string> moment_names_;
  std::vector<Variables> moments_;
  Schedule schedule_;
  Variable rate_;
  Variable steps_;
  Variable parameter_steps_;
};

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;  ///< Added to the gradient, as an L2 penalty.
  Schedule schedule = {};
};

/// PyTorch's `SGD`.
class SGD : public Optimizer {
 public:
  explicit SGD(const NamedVariables& parameters, SGDOptions options = {});
  [[nodiscard]] std::map<std::string, std::string> settings() const override;

 private:
  [[nodiscard]] Rule rule(const Tensor& rate, const Tensor& counts) const override;

  SGDOptions options_;
};

/// True for weights of two or more axes, and so not for biases or the scales of norms.
[[nodiscard]] bool is_matrix(const NamedVariable& parameter);

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
  /// Which parameters decay, such as `is_matrix`. By default, all.
  std::function<bool(const NamedVariable&)> decays = {};
  Schedule schedule = {};
  /// What each parameter's rate is multiplied by, as PyTorch's groups would. By default 1.
  std::function<double(const NamedVariable&)> rate_scale = {};
};

/// PyTorch's `AdamW`, and with no weight decay its `Adam`.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const NamedVariables& parameters, AdamWOptions options = {});
  [[nodiscard]] std::map<std::string, std::string> settings() const override;

 private:
  [[nodiscard]] Rule rule(const Tensor& rate, const Tensor& counts) const override;

  AdamWOptions options_;
  std::vector<bool> decays_;
  std::vector<float> rate_scales_;
};

struct LAMBOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 1e-2;
  /// Which parameters decay and have their steps scaled. The others take Adam's.
  std::function<bool(const NamedVariable&)> adapts = is_matrix;
  Schedule schedule = {};
};

/// For large batches (You et al., 2020): AdamW, with each step scaled to the norm of its weight.
class LAMB : public Optimizer {
 public:
  explicit LAMB(const NamedVariables& parameters, LAMBOptions options = {});
  [[nodiscard]] std::map<std::string, std::string> settings() const override;

 private:
  [[nodiscard]] Rule rule(const Tensor& rate, const Tensor& counts) const override;

  LAMBOptions options_;
  std::vector<bool> adapts_;
};

struct LARSOptions {
  double learning_rate = 1;
  double momentum = 0.9;
  double weight_decay = 0;
  double trust = 1e-3;  ///< The norm that a gradient is given, as a share of its weight's.
  double epsilon = 1e-8;
  /// Which parameters decay and have their gradients scaled. The others take SGD's steps.
  std::function<bool(const NamedVariable&)> adapts = is_matrix;
  Schedule schedule = {};
};

/// For large batches (You et al., 2017): SGD, with each gradient scaled to the norm of its weight.
class LARS : public Optimizer {
 public:
  explicit LARS(const NamedVariables& parameters, LARSOptions options = {});
  [[nodiscard]] std::map<std::string, std::string> settings() const override;

 private:
  [[nodiscard]] Rule rule(const Tensor& rate, const Tensor& counts) const override;

  LARSOptions options_;
  std::vector<bool> adapts_;
};

/// The L2 norm of all of `grads` together, an f32 scalar.
[[nodiscard]] Tensor global_norm(const Tensors& grads);

/// Scales `grads` so that their global norm is at most `limit`: PyTorch's `clip_grad_norm_`.
[[nodiscard]] Tensors clip_by_global_norm(const Tensors& grads, double limit);

/// Gathers gradients over several batches into those of the joined batch, however their sizes or
/// counts of labels differ. Freeze or unfreeze parameters only when it is empty.
class GradientAccumulator {
 public:
  explicit GradientAccumulator(const NamedVariables& parameters);

  /// Differentiates `loss`, adds the gradients, and returns the loss.
  Loss add(const std::function<Loss()>& loss);
  /// Adds the gradients of a loss's *sum*, one for each parameter that is not frozen.
  void add(const Tensors& grads, const Tensor& count);

  /// The gradients of the mean loss over all that was added, for `Optimizer::update`. Empties it.
  [[nodiscard]] Tensors take();

 private:
  NamedVariables parameters_;
  Variables sums_;
  Variable count_;
};

}  // namespace impel::nn
