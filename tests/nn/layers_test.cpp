// Modules, layers and initialisers.
#include "impel/nn/layers.h"

#include <cmath>

#include "impel/compile.h"
#include "impel/gradient.h"
#include "impel/nn/init.h"
#include "nn/golden.h"

namespace impel::nn {
namespace {

using testing::ElementsAre;

template <class L>
void check_against_pytorch(
    const std::string& name, L layer, const Shape& shape,
    std::function<Tensor(const std::type_identity_t<L>&, const Tensor&)> call = &L::forward) {
  SCOPED_TRACE(name);
  fill(layer);
  const Variable x(pattern("x", shape));
  Variables inputs = layer.trainable();
  inputs.push_back(x);
  const auto forward = [&] {
    const Tensor y = call(layer, x);
    return Tensors{sum(y * pattern("dy", y.shape())), y};
  };
  const auto [value, grads, extras] = value_and_grad(forward, inputs)();

  EXPECT_TRUE(matches_golden(extras[0], name + "/y"));
  EXPECT_TRUE(matches_golden(grads.back(), name + "/dx"));
  const NamedVariables parameters = layer.parameters();
  EXPECT_EQ(parameters.size(), golden_entries(name + "/grad/").size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    EXPECT_TRUE(matches_golden(grads[i], name + "/grad/" + parameters[i].name));
  }
  const NamedTensors state = golden_entries(name + "/state/");
  EXPECT_EQ(layer.state().size(), state.size());
  for (const auto& [key, variable] : layer.state())
    EXPECT_TRUE(near(variable, state.at(key))) << key;
  layer.set_training(false);
  EXPECT_TRUE(matches_golden(call(layer, x), name + "/eval"));
}

TEST(Layers, LinearAndEmbeddingMatchPyTorch) {
  check_against_pytorch("linear", Linear(5, 3), {2, 4, 5});
  check_against_pytorch("linear_no_bias", Linear(5, 3, Bias::No), {2, 5});
  check_against_pytorch("embedding", Embedding(4, 3, 1), {2, 6},
                        [](const Embedding& layer, const Tensor& x) {
                          return layer(cast((x + 1) * 2, DType::I64)) * unsqueeze(x, -1);
                        });
}

TEST(Layers, ConvolutionsMatchPyTorch) {
  check_against_pytorch("conv1d", Conv1d(4, 6, 3, {.dilation = 2, .groups = 2}), {2, 4, 9});
  check_against_pytorch("conv2d", Conv2d(3, 2, {3, 2}, {.stride = 2, .padding = 1}), {2, 3, 5, 6});
  check_against_pytorch("conv3d", Conv3d(2, 3, 2, {}, Bias::No), {1, 2, 3, 4, 3});
  check_against_pytorch("transposed1d", ConvTranspose1d(4, 6, 3, {.groups = 2}), {2, 4, 5});
  check_against_pytorch("transposed2d",
                        ConvTranspose2d(3, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1}),
                        {2, 3, 3, 4});
  check_against_pytorch("transposed3d", ConvTranspose3d(2, 3, 2, {.stride = 2}), {1, 2, 2, 3, 2});
}

TEST(Layers, NormsMatchPyTorch) {
  check_against_pytorch("layer_norm", LayerNorm(5, 0.1), {2, 3, 5});
  check_against_pytorch("rms_norm", RMSNorm(5, 0.1), {2, 3, 5});
  check_against_pytorch("batch_norm", BatchNorm(3, 0.1, 0.3), {2, 3, 2, 4});
  check_against_pytorch("group_norm", GroupNorm(2, 6, 0.1), {2, 6, 3});
}

TEST(Layers, AttentionMatchesPyTorch) {
  check_against_pytorch("attention", MultiheadAttention(6, 2), {2, 3, 6});
  check_against_pytorch("causal_attention",
                        MultiheadAttention(6, 2, {.causal = Causal::FromStart, .bias = Bias::No}),
                        {2, 3, 6});
  const Tensor memory = pattern("memory", {2, 4, 6});
  const Tensor lengths({4, 2}, {2});
  const Tensor visible = arange(4) < reshape(lengths, {2, 1, 1, 1});
  const AttentionMasks ways_to_pad[] = {
      {.lengths = lengths}, {.mask = visible}, {.bias = where(visible, 0.0, -1e9)}};
  for (const AttentionMasks& masks : ways_to_pad) {
    check_against_pytorch("cross_attention", MultiheadAttention(6, 2), {2, 3, 6},
                          [&](const MultiheadAttention& layer, const Tensor& x) {
                            return layer.attend(x, memory, memory, masks);
                          });
  }
}

TEST(Layers, PoolingAndActivationsMatchPyTorch) {
  check_against_pytorch("pooling",
                        Sequential{MaxPool(2, {.stride = 1}), AvgPool(2, {.padding = 1}),
                                   AdaptiveMaxPool({3, 4}), AdaptiveAvgPool(2), Flatten()},
                        {2, 2, 7, 9});
  check_against_pytorch("activations",
                        Sequential{LeakyReLU(0.3), GELU(), SiLU(), Tanh(), Linear(5, 4), ReLU(),
                                   Sigmoid(), Softmax(0)},
                        {3, 5});
}

TEST(Layers, RefuseWhatCannotWork) {
  EXPECT_THAT([] { Linear(0, 3); }, fails_with("Linear: the number of inputs must be at least 1"));
  EXPECT_THAT([] { Conv2d(4, 6, 3, {.groups = 4}); }, fails_with("Conv2d: 6 channels"));
  EXPECT_THAT([] { Conv2d(4, 6, 3, {.groups = 0}); }, fails_with("groups must be at least 1"));
  EXPECT_THAT([] { ConvTranspose3d(1, 1, {3, 3}); }, fails_with("3d: the kernel [3, 3]"));
  EXPECT_THAT([] { Embedding(4, 3, 4); }, fails_with("from 0 to 3, not 4"));
  EXPECT_THAT([] { GroupNorm(4, 6); }, fails_with("4 equal groups"));
  EXPECT_THAT([] { LayerNorm(4, -1); }, fails_with("epsilon"));
  EXPECT_THAT([] { Dropout(std::nan("")); }, fails_with("from 0 to 1"));
  EXPECT_THAT([] { MultiheadAttention(6, 4); }, fails_with("4 equal heads"));
  EXPECT_THAT([] { return MultiheadAttention(6, 2)(zeros({3, 6})); }, fails_with("not [3, 6]"));
  EXPECT_THAT([] { Sequential({{"a", relu}, {"a", gelu}}); }, fails_with("already a stage"));
  EXPECT_THAT([] { return Sequential().at(0).training(); }, fails_with("no stage 0"));
}

TEST(Layers, ARefusedBatchIsNotCounted) {
  const BatchNorm norm(3);
  EXPECT_THROW((void)norm(ones({1, 3})), Error);
  EXPECT_EQ(norm.num_batches_tracked.value().item<int64_t>(), 0);
}

TEST(Sequential, ChainsLayersAndFunctions) {
  const auto shared = std::make_shared<Linear>(2, 2);
  Sequential model{shared, tanh, Sequential{{"norm", RMSNorm(2)}}, {"again", shared}};
  model.add([](const Tensor& x) { return x + 1; });
  EXPECT_THAT(names_of(model.parameters()), ElementsAre("0.weight", "0.bias", "2.norm.weight"));
  EXPECT_EQ(&model.at(3), shared.get());
  const Tensor x = pattern("x", {3, 2});
  EXPECT_TRUE(near(model(x), (*shared)(rms_norm(tanh((*shared)(x)))) + 1));
}

struct Tagger : Module {
  Tagger() {
    head.weight = embedding.weight;
    for (int i = 0; i < 2; ++i) blocks.emplace_back(3, 3);
  }

  void visit(Visitor& visitor) override {
    visitor.child("embedding", embedding);
    visitor.children("blocks", blocks);
    visitor.child("", norm);
    visitor.child("head", head);
  }

  Embedding embedding{5, 3};
  std::vector<Linear> blocks;
  BatchNorm norm{3};
  Linear head{3, 5, Bias::No};
};

TEST(Module, NamesEachVariableOnceAndSurvivesAMove) {
  Tagger original;
  const Tagger model = std::move(original);
  EXPECT_THAT(names_of(model.parameters()),
              ElementsAre("embedding.weight", "blocks.0.weight", "blocks.0.bias", "blocks.1.weight",
                          "blocks.1.bias", "weight", "bias"));
  EXPECT_EQ(model.state().size(), 10);
  EXPECT_EQ(model.parameter_count(), 15 + 2 * 12 + 6);
}

TEST(Module, RefusesOneNameForTwoVariables) {
  struct Clash : Tagger {
    void visit(Visitor& visitor) override {
      for (Linear& block : blocks) visitor.child("block", block);
    }
  };
  EXPECT_THAT([] { return Clash().state(); }, fails_with("two variables 'block.weight'"));
}

TEST(Module, FreezesByPattern) {
  const std::pair<std::string, size_t> patterns[] = {
      {"*", 7}, {"blocks", 4}, {"blocks.[1-3]", 2}, {"*.bias", 2}, {"weight", 1}, {"head", 1}};
  for (const auto& [text, frozen] : patterns) {
    Tagger model;
    model.freeze(text);
    EXPECT_EQ(model.trainable().size(), 7 - frozen) << text;
    model.unfreeze(text);
    EXPECT_EQ(model.trainable().size(), 7) << text;
  }
  EXPECT_THAT([] { Tagger().freeze("block"); }, fails_with("no parameter matches 'block'"));
}

TEST(Module, LoadsATiedWeightByEitherName) {
  const NamedTensors saved = values_of(Tagger().state());
  const Tensor& tied = saved.at("embedding.weight");
  NamedTensors both = saved;
  both["head.weight"] = tied;
  NamedTensors second = both;
  second.erase("embedding.weight");
  for (const NamedTensors& entries : {saved, both, second}) {
    Tagger model;
    model.load_state(entries);
    for (const auto& [name, variable] : model.state())
      EXPECT_TRUE(near(variable, saved.at(name), 0));
  }
  both["head.weight"] = tied + 1;
  EXPECT_THAT([&] { Tagger().load_state(both); }, fails_with("tied, but their entries differ"));
}

TEST(Module, ABadStateChangesNothing) {
  Linear layer(2, 3);
  const Tensor before = layer.weight;
  const Tensor weight = ones({3, 2});
  const std::pair<NamedTensors, std::string> cases[] = {
      {{{"weight", weight}}, "no entry for 'bias'."},
      {{{"weight", weight}, {"bias", ones({3})}, {"gain", weight}}, "no use for 'gain'."},
      {{{"weight", weight}, {"beta", ones({3})}}, "no entry for 'bias'; no use for 'beta'."},
      {{{"weight", weight}, {"bias", ones({2})}}, "'bias' is f32[2], but f32[3] is needed"},
      {{{"weight", weight}, {"bias", arange(3)}}, "'bias' is i64[3], but f32[3] is needed"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { layer.load_state(bad.first); }, fails_with(bad.second));
    EXPECT_TRUE(near(layer.weight, before, 0));
  }
}

TEST(Module, LoadsPartOfAStateWhenAskedAndConvertsFloats) {
  Linear layer(2, 3);
  const LoadReport report =
      layer.load_state({{"weight", ones({3, 2}, DType::BF16)}, {"gain", ones({1})}},
                       {.allow_missing = true, .allow_extra = true});
  EXPECT_THAT(report.missing, ElementsAre("bias"));
  EXPECT_THAT(report.extra, ElementsAre("gain"));
  EXPECT_TRUE(near(layer.weight, ones({3, 2}), 0));
}

TEST(Module, ACompiledFunctionFollowsTheMode) {
  Sequential models[] = {{Sequential{Dropout(0.5)}, relu},
                         {MultiheadAttention(4, 2, {.dropout = 0.5}), tanh}};
  const Tensor x = pattern("x", {2, 9, 4});
  for (Sequential& model : models) {
    const auto forward = compile([&](const Tensor& input) { return model(input); });
    for (const bool training : {true, false, true, false}) {
      model.set_training(training);
      EXPECT_EQ(forward(x).to_vector() != forward(x).to_vector(), training);
    }
    EXPECT_EQ(forward.compilations(), 2);
  }
}

TEST(Init, DrawsAsPyTorchDoes) {
  struct Case {
    Tensor values;
    double mean, deviation, bound;
  };
  manual_seed(1);
  const Shape shape{200, 50, 2, 2};  // Its fans are 200 in and 800 out.
  const double root3 = std::sqrt(3);
  const double xavier = std::sqrt(2.0 / 1000);
  const Case cases[] = {
      {init::xavier_uniform(shape, 2), 0, 2 * xavier, 2 * xavier * root3},
      {init::xavier_normal(shape), 0, xavier, INFINITY},
      {init::kaiming_uniform(shape), 0, 0.1, 0.1 * root3},
      {init::kaiming_normal(shape, init::Fan::Out), 0, 0.05, INFINITY},
      {init::truncated_normal(shape), 0, 0.8796, 2},
      {init::truncated_normal(shape, 0, 0.02), 0, 0.02, 0.11},
      {init::truncated_normal(shape, 0, 1, 0, 9), 0.7979, 0.6028, 9},
      {init::truncated_normal(shape, 0, 1, 3, 9), 3.2831, 0.2656, 9},
      {init::constant(shape, 3), 3, 0, 3},
      {Linear(400, 100).weight, 0, 0.05 / root3, 0.05},
      {Linear(4, 40000).bias, 0, 0.5 / root3, 0.5},
      {Conv2d(200, 100, 2, {.groups = 2}).weight, 0, 0.05 / root3, 0.05},
      {ConvTranspose2d(200, 100, 2).weight, 0, 0.05 / root3, 0.05},
      {Embedding(400, 100).weight, 0, 1, INFINITY},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(&c - cases);
    EXPECT_NEAR(mean(c.values).item(), c.mean, 0.02 * c.deviation);
    EXPECT_NEAR(sqrt(variance(c.values)).item(), c.deviation, 0.02 * c.deviation);
    EXPECT_LE(max(abs(c.values)).item(), c.bound * (1 + 1e-6));
  }
  EXPECT_TRUE(near(slice(Embedding(4, 3, 2).weight, 0, 2, 3), zeros({1, 3}), 0));
  EXPECT_THAT([] { return init::xavier_normal({5}); }, fails_with("two axes or more"));
  EXPECT_THAT([] { return init::truncated_normal({5}, 0, 1, 2, 1); }, fails_with("[2, 1]"));
}

TEST(Init, TheSeedFixesTheWeights) {
  const auto weights = [](uint64_t seed) {
    manual_seed(seed);
    return Linear(4, 4).weight;
  };
  const Variable first = weights(1);
  const Variable other = weights(2);
  EXPECT_TRUE(near(weights(1), first, 0));
  EXPECT_FALSE(near(other, first));
  EXPECT_FALSE(near(Linear(4, 4).weight, Linear(4, 4).weight));
}

}  // namespace
}  // namespace impel::nn
