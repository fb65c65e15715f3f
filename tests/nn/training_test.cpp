// Losses, schedules and optimisers.
#include <sys/resource.h>

#include <cmath>

#include "impel/compile.h"
#include "impel/gradient.h"
#include "impel/nn/layers.h"
#include "impel/nn/loss_scaler.h"
#include "impel/nn/optimizers.h"
#include "nn/golden.h"

namespace impel::nn {
namespace {

using testing::ElementsAre;
using StepFunction = std::function<Tensor(const Tensor& x, const Tensor& labels)>;
using MakeOptimizer = std::function<std::unique_ptr<Optimizer>(const Module&)>;

MakeOptimizer sgd(const SGDOptions& options) {
  return [=](const Module& model) { return std::make_unique<SGD>(model.parameters(), options); };
}

MakeOptimizer adamw(const AdamWOptions& options) {
  return [=](const Module& model) { return std::make_unique<AdamW>(model.parameters(), options); };
}

Sequential small_model() {
  Sequential model{Linear(5, 5), tanh, Linear(5, 5)};
  fill(model);
  return model;
}

StepFunction step_of(const Layer& model, Optimizer& optimizer) {
  return [&](const Tensor& x, const Tensor& labels) {
    return optimizer.minimize([&] { return cross_entropy_loss(model(x), labels).mean(); });
  };
}

// The losses of steps `first` to `last` - 1.
Tensor train(const StepFunction& step, int first = 0, int last = 10, const Shape& shape = {6, 5},
             int classes = 5) {
  Tensors losses;
  for (int i = first; i < last; ++i) {
    const std::string number = std::to_string(i);
    losses.push_back(
        step(pattern("x" + number, shape), pattern_labels("labels" + number, shape[0], classes)));
  }
  return stack(losses);
}

void expect_golden_weights(const Module& model, const std::string& name, double tolerance = 1e-5) {
  const std::string prefix = name + "/";
  for (const auto& [key, variable] : model.parameters()) {
    EXPECT_TRUE(matches_golden(variable, prefix + key, tolerance));
  }
}

void expect_values(const NamedVariables& variables, const NamedTensors& values, double tolerance) {
  ASSERT_EQ(variables.size(), values.size());
  for (const auto& [name, variable] : variables) {
    EXPECT_TRUE(near(variable, values.at(name), tolerance)) << name;
  }
}

TEST(AdamW, ScalesEachParametersRate) {
  const auto moved = [](double rate, double scale) {
    const nn::NamedVariables both{{"slow", Variable(ones({2}))}, {"fast", Variable(ones({2}))}};
    nn::AdamW optimizer(both, {.learning_rate = rate,
                               .weight_decay = 0.5,
                               .rate_scale = [&](const nn::NamedVariable& parameter) {
                                 return parameter.name == "fast" ? scale : 1;
                               }});
    optimizer.update({ones({2}), ones({2})});
    return concatenate({both[0].variable, both[1].variable}).to_vector();
  };
  EXPECT_NEAR(moved(0.01, 10)[0], 0.985, 1e-6);
  EXPECT_NEAR(moved(0.01, 10)[2], 0.85, 1e-6);
}

TEST(Losses, MatchPyTorch) {
  struct Case {
    std::string name;
    LossFunction loss;
    Tensor target;
    int64_t count;
    float scale = 1;
  };
  const Tensor labels({2, -100, 0, 4}, {4});
  const Tensor target = pattern("target", {4, 5});
  const Case cases[] = {
      {"cross_entropy", cross_entropy_loss, labels, 3},
      {"smoothed", CrossEntropyLoss{.ignore = 1, .label_smoothing = 0.1}, maximum(labels, 1), 2},
      {"probabilities", cross_entropy_loss, softmax(target), 4},
      {"binary", binary_cross_entropy_loss, abs(target), 20, 50},
      {"mse", mse_loss, target, 20},
      {"l1", l1_loss, target, 20},
  };
  for (const Case& c : cases) {
    const auto loss = [&](const Tensor& x) { return c.loss(x * c.scale, c.target).mean(); };
    const Tensor x = pattern("x", {4, 5});
    const ValueAndGrad result = value_and_grad(loss)(x);
    EXPECT_TRUE(matches_golden(result.value, "loss/" + c.name + "/mean"));
    EXPECT_TRUE(matches_golden(result.grads[0], "loss/" + c.name + "/dx"));
    EXPECT_TRUE(near(c.loss(x, c.target).count, scalar(c.count), 0)) << c.name;
  }
}

TEST(Losses, HandleTheEdges) {
  EXPECT_EQ(cross_entropy_loss(ones({2, 3}), full({2}, -100, DType::I64)).mean().item(), 0);
  EXPECT_EQ(mse_loss(ones({0, 3}), ones({0, 3})).mean().item(), 0);
  EXPECT_EQ(cross_entropy_loss(ones({1, 200}), full({1}, 156, DType::U8)).count.item(), 1);
  EXPECT_THAT([] { return mse_loss(ones({4, 1}), ones({4})); },
              fails_with("the output is [4, 1] but the target is [4]"));

  const auto binary = [](const Tensor& x) {
    return binary_cross_entropy_loss(x, Tensor({1, 1, 0}, {3})).sum;
  };
  const ValueAndGrad result = value_and_grad(binary)(Tensor({0.F, -1000.F, -1000.F}, {3}));
  EXPECT_NEAR(result.value.item(), 1000 + std::log(2), 1e-3);
  EXPECT_TRUE(near(result.grads[0], Tensor({-0.5F, -1.F, 0.F}, {3})));
}

TEST(Schedules, AdvanceOnEveryReplayAsPyTorchsDo) {
  const std::pair<std::string, Schedule> cases[] = {
      {"linear", linear_schedule(20, 0.1)},
      {"cosine", cosine_schedule(24, 0.01)},
      {"warmup", warmup_schedule(5, linear_schedule(20))},
      {"one_cycle", one_cycle_schedule(25)},
      {"one_cycle_options", one_cycle_schedule(25, {.rise = 0.4, .start = 0.1, .end = 1e-3})},
  };
  for (const auto& [name, schedule] : cases) {
    Variable weight(zeros({}));
    SGD optimizer({{"weight", weight}}, {.learning_rate = 0.5, .schedule = schedule});
    const auto rate_used = compile([&] {
      weight.assign(zeros({}));
      optimizer.update({ones({})});
      return -weight.value();
    });
    Tensors rates;
    while (rates.size() < 25) rates.push_back(rate_used());
    EXPECT_TRUE(matches_golden(stack(rates), "schedule/" + name, 0, 1e-5));
    EXPECT_EQ(optimizer.steps().item<int64_t>(), 25);
    EXPECT_EQ(rate_used.compilations(), 1);
  }
}

TEST(Schedules, HoldTheirLastValueAndSurviveShortRuns) {
  const Tensor late = scalar<int64_t>(1000);
  EXPECT_EQ(warmup_schedule(5)(late).item(), 1);
  EXPECT_EQ(warmup_schedule(0)(scalar<int64_t>(0)).item(), 1);
  EXPECT_EQ(linear_schedule(5)(late).item(), 0);
  EXPECT_EQ(cosine_schedule(5, 0.25)(late).item(), 0.25);
  EXPECT_EQ(one_cycle_schedule(5, {.end = 0.25})(late).item(), 0.25);
  for (const double rise : {0.0, 0.5, 1.0}) {
    for (const int64_t steps : {1, 2, 3}) {
      const float share = one_cycle_schedule(steps, {.rise = rise})(scalar<int64_t>(0)).item();
      EXPECT_TRUE(share > 0 && share <= 1) << rise << ", " << steps << ": " << share;
    }
  }
  EXPECT_THAT([] { return cosine_schedule(0); }, fails_with("at least 1, not 0"));
}

TEST(Optimizers, TenStepsOfCnnMatchPyTorch) {
  const std::pair<std::string, MakeOptimizer> cases[] = {
      {"cnn/sgd", sgd({.learning_rate = 0.05, .momentum = 0.9})}, {"cnn/adamw", adamw({})}};
  for (const auto& [name, make] : cases) {
    Sequential model{Conv2d(1, 32, 3, {.padding = 1}),
                     relu,
                     MaxPool(2),
                     Conv2d(32, 64, 3, {.padding = 1}),
                     relu,
                     MaxPool(2),
                     Flatten(),
                     Linear(3136, 128),
                     relu,
                     Linear(128, 10)};
    fill(model);
    const auto optimizer = make(model);
    const Tensor losses = train(compile(step_of(model, *optimizer)), 0, 10, {4, 1, 28, 28}, 10);
    EXPECT_TRUE(matches_golden(losses, name + "/losses", 1e-4));
    // Adam turns a gradient that is only rounding noise into a whole step.
    if (name == "cnn/sgd") expect_golden_weights(model, name, 1e-4);
  }
}

TEST(Optimizers, MatchPyTorchCompiledOrNot) {
  const std::pair<std::string, MakeOptimizer> cases[] = {
      {"sgd", sgd({.learning_rate = 0.3})},
      {"nesterov",
       sgd({.learning_rate = 0.1, .momentum = 0.8, .nesterov = true, .weight_decay = 0.1})},
      {"adamw", adamw({.learning_rate = 0.05})},
      {"adamw_options",
       adamw(
           {.learning_rate = 0.05, .beta1 = 0, .beta2 = 0.9, .epsilon = 0.01, .weight_decay = 0})},
      {"matrices_only", adamw({.learning_rate = 0.05, .weight_decay = 0.5, .decays = is_matrix})},
      {"lamb",
       [](const Module& model) {
         return std::make_unique<LAMB>(model.parameters(),
                                       LAMBOptions{.learning_rate = 0.05, .weight_decay = 0.5});
       }},
      {"lars",
       [](const Module& model) {
         return std::make_unique<LARS>(
             model.parameters(),
             LARSOptions{.learning_rate = 0.05, .weight_decay = 0.5, .trust = 0.3});
       }},
  };
  for (const auto& [name, make] : cases) {
    for (const bool compiled : {false, true}) {
      SCOPED_TRACE(compiled ? "compiled" : "not compiled");
      const Sequential model = small_model();
      const auto optimizer = make(model);
      StepFunction step = step_of(model, *optimizer);
      if (compiled) step = compile(step);
      EXPECT_TRUE(matches_golden(train(step), "optimizer/" + name + "/losses"));
      expect_golden_weights(model, "optimizer/" + name);
    }
  }
}

TEST(Optimizers, ClippingMatchesPyTorch) {
  const Sequential model = small_model();
  SGD optimizer(model.parameters(), {.learning_rate = 0.3});
  train(compile([&](const Tensor& x, const Tensor& labels) {
    const auto loss = [&] { return cross_entropy_loss(model(x), labels).mean(); };
    const ValueAndGrad result = value_and_grad(loss, optimizer.trainable())();
    optimizer.update(clip_by_global_norm(result.grads, 0.7));
    return result.value;
  }));
  expect_golden_weights(model, "optimizer/clipped");

  const Tensors grads{full({1}, 3), full({1}, 4, DType::BF16)};
  EXPECT_EQ(global_norm(grads).item(), 5);
  EXPECT_TRUE(near(clip_by_global_norm(grads, 6)[1], grads[1], 0));
  EXPECT_TRUE(near(clip_by_global_norm({zeros({2})}, 1)[0], zeros({2}), 0));
}

TEST(Optimizers, ATiedWeightGetsOneUpdateFromBothGradients) {
  Sequential model = small_model();
  dynamic_cast<Linear&>(model.at(2)).weight = dynamic_cast<Linear&>(model.at(0)).weight;
  AdamW optimizer(model.parameters(), {.learning_rate = 0.05});
  train(compile(step_of(model, optimizer)));
  expect_golden_weights(model, "optimizer/tied");
}

TEST(Optimizers, RefuseALossThatWasWorkedOutBeforehand) {
  const Linear layer(2, 1);
  Loss loss = mse_loss(layer(ones({1, 2})), ones({1, 1}));
  EXPECT_THAT([&] { SGD(layer.parameters()).minimize([&] { return loss.mean(); }); },
              fails_with("reads none of the parameters"));
  EXPECT_THAT([&] { GradientAccumulator(layer.parameters()).add([&] { return loss; }); },
              fails_with("reads none of the parameters"));
  EXPECT_THAT([&] { return value_and_grad([&] { return loss.mean(); }, layer.trainable())(); },
              fails_with("reads none of the parameters"));
}

TEST(Optimizers, AFrozenParameterCostsNothingUntilItIsUnfrozen) {
  Sequential model = small_model();
  AdamW optimizer(model.parameters(), {.learning_rate = 0.05});
  const auto step = compile(step_of(model, optimizer));
  const std::vector<TensorType> batch{{DType::F32, {6, 5}}, {DType::I64, {6}}};
  const ProgramInfo whole = step.plan(batch);

  model.freeze("0");
  const ProgramInfo part = step.plan(batch);
  constexpr int64_t kProductFlops = int64_t{2} * 6 * 5 * 5;
  EXPECT_LE(part.flops, whole.flops - 2 * kProductFlops);
  EXPECT_EQ(part.variable_bytes, whole.variable_bytes - 2 * size_of(DType::F32) * (25 + 5));
  EXPECT_THAT(names_of(optimizer.state()),
              ElementsAre("steps", "learning_rate", "parameter_steps", "2.weight.exp_avg",
                          "2.weight.exp_avg_sq", "2.bias.exp_avg", "2.bias.exp_avg_sq"));
  const NamedTensors frozen = values_of(model.at(0).state());
  train(step, 0, 4);
  expect_values(model.at(0).state(), frozen, 0);

  model.unfreeze();
  train(step, 4, 10);
  expect_golden_weights(model, "optimizer/thawed");
}

TEST(Optimizers, ResumeFromTheirStateBitForBit) {
  const Schedule schedule = one_cycle_schedule(10);
  for (const MakeOptimizer& make :
       {sgd({.momentum = 0.9, .schedule = schedule}), adamw({.schedule = schedule})}) {
    const Sequential model = small_model();
    const auto optimizer = make(model);
    const auto step = compile(step_of(model, *optimizer));
    optimizer->set_learning_rate(0.1);
    train(step, 0, 4);
    const NamedTensors weights = values_of(model.state());
    const NamedTensors state = values_of(optimizer->state());
    train(step, 4, 10);

    Sequential resumed = small_model();
    const auto resumed_optimizer = make(resumed);
    resumed.load_state(weights);
    resumed_optimizer->load_state(state);
    train(compile(step_of(resumed, *resumed_optimizer)), 4, 10);
    expect_values(resumed.state(), values_of(model.state()), 0);
  }
}

TEST(Optimizers, ANewRateReachesACompiledStep) {
  const Variable weight(zeros({2}, DType::BF16));
  SGD optimizer({{"weight", weight}}, {.learning_rate = 1});
  const auto step = compile([&] { optimizer.update({ones({2}, DType::BF16)}); });
  step();
  optimizer.set_learning_rate(0.25);
  step();
  EXPECT_TRUE(near(weight, full({2}, -1.25, DType::BF16), 0));
  EXPECT_EQ(optimizer.learning_rate().item(), 0.25);
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Optimizers, DescribeTheirSettings) {
  const Sequential model = small_model();
  const AdamW optimizer(model.parameters(),
                        {.learning_rate = 2, .decays = is_matrix, .schedule = linear_schedule(4)});
  EXPECT_EQ(optimizer.settings().at("beta2"), "0.999");
  EXPECT_EQ(optimizer.settings().at("decaying parameters"), "2");
  EXPECT_EQ(optimizer.learning_rate(scalar<int64_t>(1)).item(), 1.5);
  EXPECT_EQ(SGD(model.parameters(), {.momentum = 0.9}).settings().at("momentum"), "0.9");
}

TEST(Optimizers, ASkippedUpdateChangesNothing) {
  const Variable weight(ones({3}));
  AdamW optimizer({{"weight", weight}}, {.learning_rate = 0.5, .weight_decay = 0});
  const auto step =
      compile([&](const Tensor& grad) { optimizer.update({grad}, all(is_finite(grad))); });
  const NamedTensors state = values_of(optimizer.state());
  step(Tensor({1.F, NAN, 1.F}, {3}));
  expect_values(optimizer.state(), state, 0);
  step(ones({3}));
  EXPECT_TRUE(near(weight, full({3}, 0.5), 1e-6));
}

TEST(Optimizers, EachParametersUpdateIsOneLaunch) {
  const auto plan = [](const MakeOptimizer& make, int layers) {
    Sequential model;
    for (int i = 0; i < layers; ++i) model.add(Linear(300, 200));
    std::vector<TensorType> types;
    for (const Variable& variable : model.trainable()) types.push_back(variable.type());
    const auto optimizer = make(model);
    return compile([&](const Tensors& grads) { optimizer->update(grads); }).plan(types);
  };
  for (const MakeOptimizer& make :
       {adamw({.schedule = one_cycle_schedule(9)}), sgd({.momentum = 0.9, .nesterov = true})}) {
    const ProgramInfo two_parameters = plan(make, 1);
    EXPECT_EQ(plan(make, 4).launches, two_parameters.launches + 6);
    // The rest count the step and work out the rate and the bias corrections, once for all.
    EXPECT_LE(two_parameters.launches, 2 + 4);
    // Each gradient is read once, and each weight and moment read once and written once.
    EXPECT_LE(two_parameters.bytes_moved,
              two_parameters.argument_bytes + 2 * two_parameters.variable_bytes + 1000);
  }
}

TEST(Optimizers, RefuseWhatCannotWork) {
  Linear layer(2, 3);
  const NamedVariables parameters = layer.parameters();
  EXPECT_THAT([] { SGD(ReLU().parameters()); }, fails_with("no parameters"));
  EXPECT_THAT([&] { SGD(parameters, {.learning_rate = -1}); }, fails_with("learning rate"));
  EXPECT_THAT([&] { SGD(parameters, {.nesterov = true}); }, fails_with("needs a momentum"));
  EXPECT_THAT([&] { AdamW(parameters, {.beta2 = 1}); }, fails_with("beta2"));
  EXPECT_THAT([] { return clip_by_global_norm({}, 0); }, fails_with("above 0"));

  SGD optimizer(parameters);
  const Tensor grad = ones({3, 2});
  EXPECT_THAT([&] { optimizer.update({grad}); }, fails_with("1 gradients for 2 parameters"));
  EXPECT_THAT([&] { optimizer.update({grad, ones({1})}); }, fails_with("'bias' is [3], but"));
  EXPECT_THAT([&] { optimizer.update({grad, ones({3})}, ones({})); }, fails_with("bool[]"));
  layer.freeze();
  EXPECT_THAT([&] { optimizer.minimize([&] { return sum(layer(grad)); }); },
              fails_with("every parameter is frozen"));
}

TEST(Accumulation, EqualsTheJoinedBatchWhenCountsDiffer) {
  Sequential model = small_model();
  model.freeze("0.bias");
  const Tensor x = pattern("x", {9, 5});
  const Tensor labels({0, 3, -100, 1, -100, -100, 4, 2, 2}, {9});
  const auto joined = [&] { return cross_entropy_loss(model(x), labels).mean(); };
  const ValueAndGrad expected = value_and_grad(joined, model.trainable())();

  GradientAccumulator accumulator(model.parameters());
  const StepFunction add = [&](const Tensor& rows, const Tensor& targets) {
    return accumulator.add([&] { return cross_entropy_loss(model(rows), targets); }).sum;
  };
  const std::function<Tensors()> take = [&] { return accumulator.take(); };
  for (const bool compiled : {false, true, false}) {
    const StepFunction add_part = compiled ? compile(add) : add;
    Tensor total = zeros({});
    for (const auto& [start, stop] : {std::pair{0, 4}, {4, 6}, {6, 8}, {8, 9}}) {
      total = total + add_part(slice(x, 0, start, stop), slice(labels, 0, start, stop));
    }
    EXPECT_TRUE(near(total / 6, expected.value, 1e-6));
    const Tensors grads = compiled ? compile(take)() : take();
    ASSERT_EQ(grads.size(), 3);
    for (size_t i = 0; i < grads.size(); ++i) EXPECT_TRUE(near(grads[i], expected.grads[i], 1e-6));
  }
  for (const Tensor& grad : take()) EXPECT_TRUE(near(grad, zeros_like(grad), 0));
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{1024} * usage.ru_maxrss;
}

TEST(HugeModel, CompilesAndIsRefusedWithoutAllocating) {
  constexpr int64_t kWidth = 50'000;
  constexpr int64_t kWeightBytes = 100'000'000'000;
  const int64_t resident = peak_resident_bytes();
  Sequential model;
  for (int i = 0; i < 10; ++i) model.add(Sequential{Linear(kWidth, kWidth, Bias::No), relu});
  EXPECT_EQ(model.parameter_count() * size_of(DType::F32), kWeightBytes);

  AdamW optimizer(model.parameters());
  const auto step = compile(step_of(model, optimizer));
  const Tensor x = ones({2, kWidth});
  const Tensor labels = arange(2);
  const ProgramInfo plan = step.plan({x.type(), labels.type()});
  EXPECT_NEAR(plan.variable_bytes, 3 * kWeightBytes, 1000);

  if (plan.total_bytes() <= describe(default_device()).memory_bytes) {
    GTEST_SKIP() << "this machine has room for the model";
  }
  EXPECT_THAT([&] { step(x, labels); },
              testing::ThrowsMessage<RunError>(testing::ContainsRegex("[0-9] GiB.*[0-9] [MG]iB")));
  EXPECT_LT(peak_resident_bytes() - resident, 200'000'000);
}

TEST(LossScaler, HalvesAtAnOverflowAndDoublesAfterGoodSteps) {
  for (const bool compiled : {false, true}) {
    LossScaler scaler({.initial = 4, .growth_interval = 2, .least = 1});
    Function update = [&](const Tensors& grads) { return Tensors{scaler.update(grads)}; };
    if (compiled) update = compile(update);
    std::vector<float> factors;
    std::vector<bool> stuck;
    for (const float grad : {1.F, INFINITY, 1.F, 1.F, 1.F, NAN, NAN, NAN, 1.F}) {
      EXPECT_EQ(update({ones({3}), full({2}, grad)})[0].item<bool>(), grad == 1);
      factors.push_back(scaler.factor().item());
      stuck.push_back(scaler.stuck().item<bool>());
    }
    EXPECT_THAT(factors, ElementsAre(4, 2, 2, 4, 4, 2, 1, 1, 1));
    EXPECT_THAT(stuck, ElementsAre(false, false, false, false, false, false, false, true, false));
    EXPECT_EQ(scaler.skipped().item<int64_t>(), 4);
  }
  EXPECT_THROW(LossScaler({.initial = NAN}), Error);
  EXPECT_THROW(LossScaler({.growth_interval = 0}), Error);
}

TEST(LossScaler, RescuesGradientsThatFp16WouldLose) {
  const auto gradient = [](double factor) {
    const LossScaler scaler({.initial = factor});
    const auto step = [&](const Tensor& x, const Tensor& weight) {
      const auto loss = [&](const Tensor& w) { return scaler.scale(sum(matmul(x, w)) * 0x1p-30); };
      return scaler.unscale(value_and_grad(loss)(weight).grads)[0];
    };
    return compile(step, {.precision = Precision::Fp16})(ones({4, 1}), ones({1, 1})).item();
  };
  EXPECT_EQ(gradient(1), 0);
  EXPECT_EQ(gradient(65536), 0x1p-28);
}

}  // namespace
}  // namespace impel::nn
