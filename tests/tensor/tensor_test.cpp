// Laziness, variables, `compile` and a user's own ops, through the public headers.
#include <gmock/gmock.h>

#include "impel/compile.h"
#include "impel/functional.h"
#include "impel/gradient.h"
#include "impel/random.h"
#include "tensor/watch.h"

namespace impel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A tensor of ones that counts how often it is filled.
Tensor counted(int& fills) {
  return Tensor::deferred({DType::U8, {3}}, [&fills](std::span<std::byte> bytes) {
    std::ranges::fill(bytes, std::byte{1});
    ++fills;
  });
}

// The identity, which counts how often it runs.
Tensor probe(const Tensor& x, int& runs) {
  return host_op("probe", {x}, {x.type()}, [&runs](auto inputs, auto outputs) {
    std::ranges::copy(inputs[0], outputs[0].begin());
    ++runs;
  })[0];
}

TEST(Tensors, AreComputedWhenFirstReadAndOnlyOnce) {
  int runs = 0;
  const Tensor y = probe(arange(3), runs) + 1;
  EXPECT_EQ(runs, 0);
  EXPECT_THAT(y.to_vector(), ElementsAre(1, 2, 3));
  EXPECT_THAT((y * 2).to_vector<int32_t>(), ElementsAre(2, 4, 6));
  EXPECT_EQ(runs, 1);
}

TEST(Tensors, EvaluatedTogetherShareTheirWork) {
  int runs = 0;
  const Tensor shared = probe(arange(3), runs);
  const Tensors both{sum(shared), max(shared)};
  eval(both);
  EXPECT_EQ(both[0].item() + both[1].item(), 5);
  EXPECT_EQ(runs, 1);
}

TEST(Tensors, AChainOfAnyLengthIsComputedDifferentiatedAndDropped) {
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 30'000; ++i) x = x + 1;
    return x;
  };
  const auto [value, grads, extras] = value_and_grad(chain)(scalar(0.0F));
  EXPECT_EQ(value.item(), 30'000);
  EXPECT_EQ(grads[0].item(), 1);

  Tensor unread = scalar(0.0F);
  for (int i = 0; i < 300'000; ++i) unread = -unread;
  EXPECT_EQ(unread.rank(), 0);
}

TEST(Tensors, OfNoAxesGiveWayInPromotion) {
  const Tensor half = full({2}, 1024, DType::F16);
  EXPECT_EQ((half * scalar(0x1p-30F)).dtype(), DType::F16);
  EXPECT_THAT((half * scalar(0x1p-30F)).to_vector(), ElementsAre(0x1p-20F, 0x1p-20F));
  EXPECT_EQ((sum(half) * scalar(1.0F)).dtype(), DType::F32);
  const Tensor bytes = ones({1}, DType::U8);
  EXPECT_EQ((bytes + scalar(int64_t{2})).dtype(), DType::U8);
  EXPECT_EQ((bytes + scalar(2.0F)).dtype(), DType::F32);
  EXPECT_FALSE((bytes == scalar(int64_t{257})).item<bool>());
}

TEST(Tensors, TakeDoubleLiteralsAsF32) {
  EXPECT_EQ(to_string(scalar(0.1)), "f32[] 0.1");
  EXPECT_EQ(to_string(Tensor({0.5, 2}, {2})), "f32[2] [0.5, 2]");
  EXPECT_EQ(Tensor({1, 2}, {2}).dtype(), DType::I32);
}

TEST(Tensors, PrintTheirTypeAndTheEndsOfLongAxes) {
  EXPECT_EQ(to_string(scalar(0.1F)), "f32[] 0.1");
  EXPECT_EQ(to_string(arange(100)), "i64[100] [0, 1, 2, ..., 97, 98, 99]");
  EXPECT_EQ(to_string(reshape(arange(4), {2, 2}) > 1),
            "bool[2, 2]\n[[false, false],\n [true, true]]");
  EXPECT_EQ(to_string(zeros({2, 0})), "f32[2, 0]\n[[],\n []]");
}

TEST(Variables, WaitAsRecipesUntilAProgramRuns) {
  int fills = 0;
  Variable v(counted(fills) * 2);
  const auto bump = compile([&] { v.assign(v + 1); });
  EXPECT_EQ(bump.plan({}).variable_bytes, 3);
  EXPECT_EQ(fills, 0);
  bump();
  bump();
  EXPECT_EQ(fills, 1);
  EXPECT_EQ(v.version(), 2);
  EXPECT_THAT(v.value().to_vector(), ElementsAre(4, 4, 4));
}

TEST(Variables, NeverWriteToSharedMemory) {
  const auto memory = std::make_shared<float>(5);
  Variable v(Tensor::share({DType::F32, {}}, memory));
  compile([&] { v.assign(v * 2); })();
  EXPECT_EQ(v.value().item(), 10);
  EXPECT_EQ(*memory, 5);
}

TEST(Variables, CanBeWatched) {
  const Variable a(scalar(1.0F));
  const Variable b(scalar(2.0F));
  const WatchVariables watch;
  EXPECT_EQ((b + b).item(), 4);
  ASSERT_EQ(watch.read().size(), 1);
  EXPECT_EQ(watch.read()[0].id(), b.id());
  EXPECT_NE(a.id(), b.id());
}

TEST(Compile, KeepsAProgramForEachShapeAndSwitchSetting) {
  Switch doubling;
  const auto f = compile([&](const Tensor& x) { return doubling.get() ? sum(x) * 2 : sum(x); });
  for (int round = 0; round < 2; ++round) {
    for (const bool on : {false, true}) {
      doubling.set(on);
      EXPECT_EQ(f(ones({3})).item(), on ? 6 : 3);
      EXPECT_EQ(f(ones({4})).item(), on ? 8 : 4);
    }
  }
  EXPECT_EQ(f.compilations(), 4);
}

TEST(Compile, SetsSwitchesOnEveryCallWithoutCompilingAgain) {
  Switch training;
  const auto in_mode = [&](bool during, bool after) {
    return compile([=, &training] {
      training.set(during);
      const Tensor mode = scalar(training.get());
      training.set(after);
      return mode;
    });
  };
  const auto train = in_mode(true, true);
  const auto peek = in_mode(false, true);
  for (int round = 0; round < 3; ++round) {
    training.set(false);
    EXPECT_TRUE(train().item<bool>());
    EXPECT_TRUE(training.get());
    EXPECT_FALSE(peek().item<bool>());
    EXPECT_TRUE(training.get());
  }
  EXPECT_EQ(train.compilations() + peek.compilations(), 2);
}

TEST(Compile, DrawsFromTheGeneratorOfEachCall) {
  const auto draw = compile([] { return uniform({4}); });
  const auto first_from = [&](uint64_t seed) {
    const UseGenerator random{Generator(seed)};
    return draw().to_vector();
  };
  const std::vector<float> first = first_from(1);
  EXPECT_NE(first_from(2), first);
  EXPECT_EQ(first_from(1), first);
}

TEST(Compile, ForgetsOldProgramsAndStaysRight) {
  const auto f = compile([](const Tensor& x) { return sum(x); });
  for (int64_t size = 1; size <= 100; ++size) EXPECT_EQ(f(ones({size})).item<int64_t>(), size);
  EXPECT_EQ(f(ones({1})).item(), 1);
  EXPECT_EQ(f.compilations(), 101);
}

TEST(Compile, NestsWithItselfAndWithGradients) {
  const auto cube = compile([](const Tensor& x) { return x * x * x; });
  const auto slope = [&](const Tensor& x) {
    return value_and_grad([&](const Tensor& y) { return cube(y); })(x).grads[0];
  };
  const auto bend = compile([&](const Tensor& x) { return value_and_grad(slope)(x).grads[0]; });
  EXPECT_EQ(slope(scalar(2.0F)).item(), 12);
  EXPECT_EQ(bend(scalar(5.0F)).item(), 30);
}

TEST(Compile, ATraceThatThrowsLeavesNoMark) {
  Variable v(scalar(1.0F));
  const auto f = compile([&](const Tensor& x) {
    v.assign(v + 1);
    return matmul(x, x);
  });
  EXPECT_THROW((void)f(ones({2, 3})), Error);
  EXPECT_EQ(v.value().item(), 1);
  EXPECT_EQ(sum(f(ones({2, 2}))).item(), 8);
  EXPECT_EQ(v.value().item(), 2);
}

TEST(Gradients, FlowThroughWhatWasReadOnTheWay) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * x;
    return y.item() > 1 ? y * 3 : y;
  };
  EXPECT_EQ(value_and_grad(f)(scalar(2.0F)).grads[0].item(), 12);
}

TEST(Gradients, AreZeroWhereUnusedAndCarryExtras) {
  const Variable used(scalar(3.0F));
  const Variable unused(ones({2}));
  const auto f = [&](const Tensor& x) { return Tensors{used * x * stop_gradient(used), x + 1}; };
  const auto [value, grads, extras] = value_and_grad(f, {used, unused})(scalar(2.0F));
  EXPECT_EQ(value.item(), 18);
  EXPECT_EQ(grads[0].item(), 6);
  EXPECT_THAT(grads[1].to_vector(), ElementsAre(0, 0));
  EXPECT_EQ(extras.at(0).item(), 3);
}

TEST(CustomOps, UseTheirOwnGradientAndFuse) {
  const Function straight_through = custom_op(
      "round", [](const Tensors& x) { return Tensors{round(x[0])}; },
      [](const Tensors&, const Tensors&, const Tensors& dy) { return dy; });
  const auto grad = compile([&](const Tensor& x) {
    const auto loss = [&](const Tensor& y) { return sum(square(straight_through({y})[0])); };
    return value_and_grad(loss)(x).grads[0];
  });
  const Tensor x({0.4F, 1.6F, -2.7F}, {3});
  EXPECT_THAT(grad(x).to_vector(), ElementsAre(0, 4, -6));
  EXPECT_EQ(grad.plan({x.type()}).launches, 1);
}

TEST(CustomOps, GiveAHostKernelAGradientOfAnyOrder) {
  int runs = 0;
  const Function exponential = custom_op(
      "exponential", [&](const Tensors& x) { return Tensors{probe(exp(x[0] * 2), runs)}; },
      [](const Tensors&, const Tensors& y, const Tensors& dy) {
        return Tensors{2 * y[0] * dy[0]};
      });
  const auto slope = [&](const Tensor& x) { return value_and_grad(exponential)(x).grads[0]; };
  EXPECT_EQ(value_and_grad(slope)(scalar(0.0F)).grads[0].item(), 4);
  EXPECT_EQ(runs, 1);
}

TEST(Devices, AreParsedAndDescribed) {
  EXPECT_EQ(Device::parse("CPU", 3), Device::cpu(3));
  EXPECT_EQ(Device::parse("auto").name(), list_devices().at(0).name);
  EXPECT_THAT([] { return Device::parse("cuda:99"); },
              testing::ThrowsMessage<Error>(HasSubstr("'cuda:99' cannot be used")));
  EXPECT_THROW((void)Device::parse("cpu:x"), Error);
  EXPECT_GE(describe(Device::cpu()).threads, 1);
  EXPECT_GT(describe(Device::cpu()).memory_bytes, 0);
}

}  // namespace
}  // namespace impel
