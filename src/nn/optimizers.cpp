#include "impel/nn/optimizers.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "impel/gradient.h"
#include "impel/ops.h"
#include "nn/adam.h"
#include "nn/checks.h"
#include "nn/gradients.h"
#include "nn/holding.h"
#include "nn/named.h"
#include "tensor/division.h"

namespace impel::nn {
namespace {

constexpr std::string_view kName = "Optimizer";

Tensor checked_rate(double rate) {
  check_not_negative(kName, "the learning rate", rate);
  return scalar(static_cast<float>(rate));
}

// The new value in the type of the old, or with a false `when`, the old.
Tensor committed(const Tensor& next, const Tensor& old, const Tensor& when) {
  return when.defined() ? where(when, cast(next, old.dtype()), old) : cast(next, old.dtype());
}

}  // namespace

Optimizer::Optimizer(const NamedVariables& parameters, std::vector<std::string> moments,
                     double rate, Schedule schedule)
    : parameters_(without_repeats(parameters)),
      moment_names_(std::move(moments)),
      schedule_(std::move(schedule)),
      rate_(checked_rate(rate)),
      steps_(zeros({}, DType::I64)),
      parameter_steps_(zeros({std::ssize(parameters_)}, DType::I64)) {
  if (parameters_.empty()) fail("{}: there are no parameters. Does visit() name them?", kName);
  for (const auto& [name, variable] : parameters_) {
    Variables& own = moments_.emplace_back();
    while (own.size() < moment_names_.size()) own.emplace_back(zeros(variable.shape()));
  }
}

Variables Optimizer::trainable() const { return trainable_of(parameters_); }

void Optimizer::update(const Tensors& grads, const Tensor& when) {
  check_gradients(kName, parameters_, grads);
  if (when.defined() && when.type() != TensorType{DType::Bool, {}}) {
    fail("{}: the condition of an update must be bool[], not {}.", kName, when.type());
  }
  eval_together(grads, when.defined() ? Tensors{when} : Tensors{});
  for (const Variables& own : moments_) {
    if (own.empty() || detail::division_of(own[0]) == nullptr) continue;
    fail("{}: its state is divided among ranks, so only train() can go on with it.", kName);
  }
  Holding whole;
  update(grads, when, whole);
}

void Optimizer::commit(const Update& update, const Tensor& when, Holding& holding) {
  const Variable& weight = parameters_[update.index].variable;
  const Variables& moments = moments_[update.index];
  Tensors values;
  for (size_t m = 0; m < moments.size(); ++m) {
    values.push_back(committed(update.moments[m], detail::held(moments[m]), when));
  }
  values.push_back(committed(update.weight, holding.read(weight), when));
  eval(values);
  for (size_t m = 0; m < moments.size(); ++m) detail::held(moments[m]).assign(values[m]);
  holding.write(weight, values.back());
}

void Optimizer::update(const Tensors& grads, const Tensor& when, Holding& holding) {
  // A parameter that is unfrozen late must get the bias corrections of its own first steps.
  std::vector<int64_t> moving;
  for (const auto& [name, variable] : parameters_) moving.push_back(variable.trainable() ? 1 : 0);
  const Tensor counts = parameter_steps_ + Tensor(moving, parameter_steps_.shape());
  const Rule apply = rule(learning_rate(), cast(counts, DType::F32));

  // Those that need norms wait for one another, so that ranks exchange all of them at once.
  std::vector<Update> unfinished;
  Variables measured;
  Tensors squares;
  auto grad = grads.begin();
  for (int64_t i = 0; i < std::ssize(parameters_); ++i) {
    if (moving[i] == 0) continue;
    const Variable& weight = parameters_[i].variable;
    Update next{.index = i, .grad = cast(*grad++, DType::F32)};
    next.weight = cast(holding.read(weight), DType::F32);
    for (const Variable& moment : moments_[i]) next.moments.push_back(detail::held(moment));
    apply(next);
    for (const Tensor& x : next.norms_of) {
      measured.push_back(weight);
      squares.push_back(sum(square(x)));
    }
    if (next.finish) {
      unfinished.push_back(std::move(next));
    } else {
      commit(next, when, holding);
    }
  }
  squares = holding.totals(measured, squares);
  auto total = squares.begin();
  for (Update& next : unfinished) {
    Tensors norms;
    while (norms.size() < next.norms_of.size()) norms.push_back(sqrt(*total++));
    next.finish(next, norms);
    commit(next, when, holding);
  }

  const Tensors counted{committed(steps_ + 1, steps_, when),
                        committed(counts, parameter_steps_, when)};
  eval(counted);
  steps_.assign(counted[0]);
  parameter_steps_.assign(counted[1]);
}

Tensor Optimizer::minimize(const std::function<Tensor()>& loss) {
  const ValueAndGrad result = differentiate(parameters_, [&] { return Tensors{loss()}; });
  update(result.grads);
  return result.value;
}

Tensor Optimizer::learning_rate(const Tensor& step) const {
  if (!schedule_) return rate_;
  const Tensor share = schedule_(step);
  if (share.rank() != 0) fail("{}: a schedule must give a scalar, not {}.", kName, share.type());
  return rate_ * share;
}

void Optimizer::set_learning_rate(double rate) { rate_.assign(checked_rate(rate)); }

NamedVariables Optimizer::state() const {
  NamedVariables state{
      {"steps", steps_}, {"learning_rate", rate_}, {"parameter_steps", parameter_steps_}};
  for (size_t i = 0; i < parameters_.size(); ++i) {
    for (size_t m = 0; m < moment_names_.size(); ++m) {
      // One that is frozen after some steps needs its moments again when it is unfrozen.
      if (!parameters_[i].variable.trainable() && moments_[i][m].version() == 0) continue;
      state.push_back({parameters_[i].name + "." + moment_names_[m], moments_[i][m]});
    }
  }
  return state;
}

void Optimizer::load_state(const NamedTensors& entries) {
  // A frozen parameter has entries only if it was once trained. Otherwise its moments are zeros.
  NamedVariables variables = state();
  NamedTensors values = entries;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].variable.trainable()) continue;
    for (size_t m = 0; m < moment_names_.size(); ++m) {
      const std::string name = parameters_[i].name + "." + moment_names_[m];
      const Variable& moment = moments_[i][m];
      if (moment.version() > 0) {
        values.emplace(name, zeros(moment.shape()));
      } else if (entries.contains(name)) {
        variables.push_back({name, moment});
      }
    }
  }
  load_values(variables, values);
}

SGD::SGD(const NamedVariables& parameters, SGDOptions options)
    : Optimizer(parameters,
                std::vector<std::string>(options.momentum > 0 ? 1 : 0, "momentum_buffer"),
                options.learning_rate, options.schedule),
      options_(std::move(options)) {
  check_not_negative("SGD", "momentum", options_.momentum);
  check_not_negative("SGD", "the weight decay", options_.weight_decay);
  if (options_.nesterov && options_.momentum == 0) fail("SGD: nesterov needs a momentum above 0.");
}

std::map<std::string, std::string> SGD::settings() const {
  return {{"optimizer", options_.nesterov ? "Nesterov SGD" : "SGD"},
          {"momentum", fmt::format("{}", options_.momentum)},
          {"weight decay", fmt::format("{}", options_.weight_decay)}};
}

Optimizer::Rule SGD::rule(const Tensor& rate, const Tensor& /*counts*/) const {
  return [this, rate](Update& update) {
    Tensor direction = update.grad;
    if (options_.weight_decay > 0) direction = direction + options_.weight_decay * update.weight;
    if (options_.momentum > 0) {
      Tensor& velocity = update.moments[0];
      velocity = options_.momentum * velocity + direction;
      direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
    }
    update.weight = update.weight - rate * direction;
  };
}

bool is_matrix(const NamedVariable& parameter) { return parameter.variable.shape().rank() >= 2; }

AdamW::AdamW(const NamedVariables& parameters, AdamWOptions options)
    : Optimizer(parameters, {"exp_avg", "exp_avg_sq"}, options.learning_rate, options.schedule),
      options_(std::move(options)) {
  check_beta("AdamW", "beta1", options_.beta1);
  check_beta("AdamW", "beta2", options_.beta2);
  check_not_negative("AdamW", "epsilon", options_.epsilon);
  check_not_negative("AdamW", "the weight decay", options_.weight_decay);
  for (const NamedVariable& parameter : Optimizer::parameters()) {
    decays_.push_back(options_.weight_decay > 0 &&
                      (!options_.decays || options_.decays(parameter)));
    rate_scales_.push_back(options_.rate_scale ? options_.rate_scale(parameter) : 1);
    check_not_negative("AdamW", "a rate's scale", rate_scales_.back());
  }
}

std::map<std::string, std::string> AdamW::settings() const {
  return {{"optimizer", "AdamW"},
          {"beta1", fmt::format("{}", options_.beta1)},
          {"beta2", fmt::format("{}", options_.beta2)},
          {"epsilon", fmt::format("{}", options_.epsilon)},
          {"weight decay", fmt::format("{}", options_.weight_decay)},
          {"decaying parameters", fmt::format("{}", std::ranges::count(decays_, true))},
          {"sum of the rates' scales",
           fmt::format("{}", std::accumulate(rate_scales_.begin(), rate_scales_.end(), 0.0))}};
}

Optimizer::Rule AdamW::rule(const Tensor& rate, const Tensor& counts) const {
  const Tensor rates = options_.rate_scale ? rate * Tensor(rate_scales_, counts.shape()) : rate;
  const Tensor step_sizes = rates / bias_correction(options_.beta1, counts);
  const Tensor root_scales = rsqrt(bias_correction(options_.beta2, counts));
  const Tensor kept = 1 - rates * options_.weight_decay;
  return [=, this](Update& update) {
    follow_gradient(update.moments, update.grad, options_.beta1, options_.beta2);
    const Tensor& mean = update.moments[0];
    const Tensor& power = update.moments[1];
    if (decays_[update.index]) {
      update.weight = update.weight * (kept.rank() == 0 ? kept : element(kept, update.index));
    }
    const Tensor root = sqrt(power) * element(root_scales, update.index) + options_.epsilon;
    update.weight = update.weight - element(step_sizes, update.index) * (mean / root);
  };
}

}  // namespace impel::nn
