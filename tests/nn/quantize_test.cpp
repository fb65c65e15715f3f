#include "impel/nn/quantize.h"

#include "formats/scratch.h"
#include "impel/compile.h"
#include "impel/nn/layers.h"
#include "impel/nn/lora.h"
#include "nn/compact.h"
#include "support/compare.h"
#include "support/devices.h"
#include "support/inputs.h"
#include "support/peer_gradients.h"

namespace impel::nn {
namespace {

struct TiedNetwork : Layer {
  TiedNetwork() { head.weight = tokens.weight; }

  void visit(Visitor& visitor) override {
    visitor.child("tokens", tokens);
    visitor.child("places", places);
    visitor.child("inner", inner);
    visitor.child("odd", odd);
    visitor.child("head", head);
  }

  [[nodiscard]] Tensor forward(const Tensor& ids) const override {
    return head(odd(inner(tokens(ids) + places(ids))));
  }

  Embedding tokens{50, 64};
  Embedding places{50, 64};
  Linear inner{64, 33};
  Linear odd{33, 64};
  Linear head{64, 50};
};

TEST(Quantize, EachFormatStaysWithinItsStepsOnEveryDevice) {
  const Tensor ids = test::make(test::indices({2, 7}, 0, 50));
  for (const auto& [format, most] : {std::pair(WeightFormat::Bf16, 0.005),
                                     {WeightFormat::Int8, 0.012},
                                     {WeightFormat::Int4, 0.1}}) {
    SCOPED_TRACE(name_of(format));
    TiedNetwork network;
    const Function function = [&](const Tensors& x) { return Tensors{network(x[0])}; };
    const Tensor exact = test::run_on(test::reference_device(), function, {ids})[0];
    quantize(network, format);
    const Tensors want = test::run_on(test::reference_device(), function, {ids});
    const double error = test::norm_of(want[0], exact) / test::norm_of(exact);
    EXPECT_TRUE(error > 0 && error < most) << error;
    for (const test::TestDevice& device : test::devices_under_test()) {
      EXPECT_TRUE(
          test::all_close(test::run_on(device, function, {ids}), want, test::summed(DType::F32)));
    }
  }
}

TEST(Quantize, KeepsTiesAndLeavesWhatItCannotGroup) {
  TiedNetwork network;
  quantize(network, WeightFormat::Int4);
  EXPECT_EQ(network.head.weight.id(), network.tokens.weight.id());
  EXPECT_EQ(network.tokens.weight.type(), (TensorType{DType::I8, {50, 64}}));
  EXPECT_EQ(network.inner.weight.type(), (TensorType{DType::U8, {33, 32}}));
  EXPECT_FALSE(network.odd.compact || network.places.compact);
  EXPECT_THAT(test::error_of([&] { quantize(network, WeightFormat::Int8); }),
              testing::HasSubstr("already"));
  EXPECT_THAT(test::error_of([&] { return add_lora(network, {}); }),
              testing::HasSubstr("quantised"));
}

TEST(Quantize, AnUpdateIsNotMergedIntoCodes) {
  Linear layer(64, 8);
  add_lora(layer);
  quantize(layer, WeightFormat::Int8);
  EXPECT_THAT(test::error_of([&] { merge_lora(layer); }), testing::HasSubstr("Merge first"));
  EXPECT_EQ(layer.weight.dtype(), DType::I8);
  EXPECT_TRUE(layer.lora.a.defined());
}

TEST(Quantize, AHeadFitsItsLargestInputsBest) {
  const Tensor gains = where(arange(64) == 40, 30.0, 1.0);
  const Tensor x = test::make(test::real({16, 64})) * gains;
  const auto error_with = [&](const Variable& told) {
    Linear layer(64, 100);
    layer.weight.assign(test::make(test::real({100, 64}), 1));
    const Tensor exact = layer(x);
    quantize(layer, WeightFormat::Int8, {layer.weight, told});
    return test::norm_of(layer(x), exact);
  };
  EXPECT_LT(error_with(Variable(gains)), error_with({}) / 2);
}

TEST(Quantize, RefusesAModelThatWouldNotChange) {
  Linear layer(48, 2);
  EXPECT_THAT(test::error_of([&] { quantize(layer, WeightFormat::Int8); }),
              testing::HasSubstr("multiple of 32"));
}

TEST(Quantize, AGroupOfZerosStaysZero) {
  for (const WeightFormat format : {WeightFormat::Int8, WeightFormat::Int4}) {
    Linear layer(32, 2, Bias::No);
    layer.weight.assign(zeros({2, 32}));
    quantize(layer, format);
    EXPECT_TRUE(test::all_close(layer(ones({1, 32})), zeros({1, 2})));
  }
}

}  // namespace
}  // namespace impel::nn
