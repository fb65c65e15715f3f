// What the public headers promise of tensors, variables and compiled functions.
#include <algorithm>
#include <thread>

#include "contract/each_device.h"
#include "impel/functional.h"
#include "impel/gradient.h"
#include "support/compare.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

/// Whole numbers, so that sums and products of a few of them are exact on every device.
Tensor numbers(const Shape& shape, uint64_t seed = 0) { return make(whole(shape, -3, 4), seed); }

IMPEL_TEST_ON_EACH_DEVICE(Programs);

TEST_P(Programs, ATensorReadBeforeAStepKeepsItsValue) {
  const Tensor first = numbers({5, 7});
  Variable weight(first);
  const auto step = compile([&] { weight.assign(weight + 1); });
  step();
  const Tensor value = weight.value();
  const Tensor lazy = transpose(weight * 2);
  step();
  step();
  EXPECT_TRUE(all_close({value, lazy, weight, first},
                        {first + 1, transpose(first * 2 + 2), first + 3, numbers({5, 7})}));
}

TEST_P(Programs, PackedWeightsFollowEveryChangeToTheirVariable) {
  Variable matrix(numbers({20, 9}));
  Variable filters(numbers({6, 9, 2}));
  const auto forward = [&](const Tensor& x) {
    return Tensors{matmul(x, matrix), matmul(matmul(x, matrix), transpose(matrix)),
                   conv(unsqueeze(transpose(matmul(x, matrix)), 0), filters)};
  };
  const auto packed = compile(forward, {.pack_weights = true});
  const auto step = compile([&] { matrix.assign(matrix + 1); });
  const Tensor x = numbers({8, 20}, 1);
  EXPECT_TRUE(all_close(packed(x), forward(x)));
  step();
  step();
  EXPECT_TRUE(all_close(packed(x), forward(x)));
  step();
  filters.assign(numbers({6, 9, 2}, 2));
  EXPECT_TRUE(all_close(packed(x), forward(x)));
}

TEST_P(Programs, VariablesMadeFromOneTensorAreSeparate) {
  const Tensor shared = numbers({9});
  Variable a(shared);
  Variable b(shared);
  const auto step = compile([&] { a.assign(a + 1); });
  step();
  const Variable c(a.value());
  step();
  b.assign(a);
  step();
  EXPECT_TRUE(all_close({a, b, c, shared}, {shared + 3, shared + 2, shared + 1, numbers({9})}));
}

TEST_P(Programs, VariablesAssignedOneValueStaySeparate) {
  Variable a(zeros({9}));
  Variable b(zeros({9}));
  const Tensor result = compile([&](const Tensor& x) {
    const Tensor y = x * 2;
    a.assign(y);
    b.assign(y);
    return y;
  })(numbers({9}));
  compile([&] { a.assign(a + 1); })();
  EXPECT_TRUE(
      all_close({a, b, result}, {numbers({9}) * 2 + 1, numbers({9}) * 2, numbers({9}) * 2}));
}

TEST_P(Programs, AVariablesOwnValueMayBeAnArgument) {
  Variable weight(numbers({67, 67}));
  const auto step = compile([&](const Tensor& x) {
    weight.assign(weight + transpose(x));
    return x;
  });
  Tensor want = numbers({67, 67});
  for (int replay = 0; replay < 3; ++replay) {
    EXPECT_TRUE(all_close(step(weight), want));
    want = want + transpose(want);
  }
  EXPECT_TRUE(all_close(weight, want));
}

TEST_P(Programs, AValueCapturedBeforeTracingIsAConstant) {
  Variable weight(numbers({9}));
  const Tensor at_first = weight.value();
  const auto step = compile([&] { weight.assign(weight + at_first); });
  for (int replay = 0; replay < 3; ++replay) step();
  EXPECT_TRUE(all_close(weight, numbers({9}) * 4));
}

/// Each would go wrong if its result were written over its operand.
TEST_P(Programs, AnUpdateReadsAllOfTheOldValue) {
  using Update = Tensor (*)(const Tensor&);
  const Update updates[] = {
      [](const Tensor& w) { return transpose(w); },
      [](const Tensor& w) { return w + flip(w, 0); },
      [](const Tensor& w) { return w - slice(w, 0, 0, 1); },
      [](const Tensor& w) { return w - slice(w, 1, 0, 1); },
      [](const Tensor& w) { return w - max(w, 0) + min(w, 1, true); },
      [](const Tensor& w) { return w - max(w, 1); },
      [](const Tensor& w) { return pad(slice(w, 0, 0, -1), {1, 0}, {0, 0}); },
      [](const Tensor& w) { return concatenate({slice(w, 1, 5, 999), slice(w, 1, 0, 5)}, 1); },
      [](const Tensor& w) { return take(w, flip(arange(w.dim(0)), 0)); },
      [](const Tensor& w) { return scatter_add(w, unsqueeze(flip(arange(w.dim(0)), 0), 1), w, 0); },
      [](const Tensor& w) { return cumsum(flip(w, 1), 1); },
      [](const Tensor& w) { return clamp(w - matmul(w, w), -3, 3); },
      [](const Tensor& w) {
        return reshape_like(
                   max_pool(reshape(w, {1, 1, w.dim(0), -1}), 3, {.stride = 1, .padding = 1}), w) -
               1;
      },
  };
  const int64_t size = GetParam().device == Device::reference() ? 19 : 263;
  for (const Update& update : updates) {
    const Tensor first = numbers({size, size});
    Variable weight(first);
    const auto step = compile([&] { weight.assign(update(weight)); });
    step();
    step();
    const auto pure = compile(update);
    EXPECT_TRUE(all_close(weight, pure(pure(first)))) << "update " << &update - updates;
  }
}

TEST_P(Programs, VariablesCanTradePlaces) {
  Variables ring = {Variable(numbers({521}, 0)), Variable(numbers({521}, 1)),
                    Variable(numbers({521}, 2))};
  const auto rotate = compile([&] {
    const Tensors old(ring.begin(), ring.end());
    for (size_t i = 0; i < 3; ++i) ring[i].assign(old[(i + 1) % 3] + (i == 0 ? old[0] : zeros({})));
  });
  const auto swap = compile([&] {
    const Tensor first = ring[0];
    ring[0].assign(ring[1]);
    ring[1].assign(first);
  });
  rotate();
  swap();
  rotate();
  const Tensor sum_of_two = numbers({521}, 0) + numbers({521}, 1);
  EXPECT_TRUE(all_close({ring[0], ring[1], ring[2]},
                        {sum_of_two + numbers({521}, 2), numbers({521}, 0), numbers({521}, 2)}));
}

TEST_P(Programs, AProgramSeesWhatAnotherAssigned) {
  const Tensor x = numbers({2, 3, 5, 5});
  Variable weight(numbers({4, 3, 3, 3}));
  const auto forward = [&] { return Tensors{conv(x, weight), cast(weight, DType::BF16) * 2}; };
  const auto predict = compile(forward);
  const auto train = compile([&] { weight.assign(weight + 1); });
  for (int round = 0; round < 2; ++round) {
    const uint64_t version = weight.version();
    EXPECT_TRUE(all_close(predict(), forward()));
    train();
    EXPECT_GT(weight.version(), version);
    EXPECT_TRUE(all_close(predict(), forward()));
    weight.assign(flip(weight, 2));
  }
  EXPECT_EQ(predict.compilations(), 1);
}

TEST_P(Programs, AResultOutlastsLaterRunsAndItsProgram) {
  Tensors results;
  {
    const auto program = compile([](const Tensor& x) { return matmul(matmul(x, x), x); });
    for (uint64_t seed = 0; seed < 3; ++seed) results.push_back(program(numbers({9, 9}, seed)));
  }
  for (uint64_t seed = 0; seed < 3; ++seed) {
    const Tensor x = numbers({9, 9}, seed);
    EXPECT_TRUE(all_close(results[seed], matmul(x, matmul(x, x))));
  }
}

TEST_P(Programs, OneTensorMayBeSeveralArguments) {
  const Tensor x = numbers({9});
  const auto gradients = [](const Tensor& a, const Tensor& b) {
    return value_and_grad([](const Tensor& p, const Tensor& q) { return sum(p * 2 + q * 3); })(a, b)
        .grads;
  };
  EXPECT_TRUE(all_close(gradients(x, x), {full({9}, 2), full({9}, 3)}));
  const auto difference = compile([](const Tensor& a, const Tensor& b) { return a - b; });
  EXPECT_TRUE(all_close(difference(x, x), zeros({9})));
  EXPECT_TRUE(all_close(difference(x, x + 1), full({9}, -1)));
}

TEST_P(Programs, AnInnerGradientTreatsWhatItCapturesAsConstant) {
  // d/dx (x * d/dy (x * y)) is 2x, even where y is given x's own value.
  const auto outer = value_and_grad([](const Tensor& x) {
    return x * value_and_grad([&](const Tensor& y) { return x * y; })(x).grads[0];
  });
  EXPECT_EQ(outer(scalar(3.0F)).grads[0].item(), 6);
  EXPECT_EQ(compile([&](const Tensor& x) { return outer(x).grads[0]; })(scalar(3.0F)).item(), 6);
}

TEST_P(Programs, ReadingsThatDifferOnlyInAConstantAreNotConfused) {
  const Tensor x = scalar<int64_t>(1);
  for (const int64_t value : {int64_t{1} << 53, (int64_t{1} << 53) + 1}) {
    EXPECT_EQ((x * value).item<int64_t>(), value);
  }
  const Tensor one = scalar(1.0F);
  EXPECT_EQ((1 / (one * 0.0)).item(), kInf);
  EXPECT_EQ((1 / (one * -0.0)).item(), -kInf);
  const Tensor square = Tensor({1, 2, 3, 4}, {2, 2});
  EXPECT_EQ(sum(square, 0).to_vector<int64_t>(), (std::vector<int64_t>{4, 6}));
  EXPECT_EQ(sum(square, 1).to_vector<int64_t>(), (std::vector<int64_t>{3, 7}));
}

TEST_P(Programs, AHostKernelMayRunOtherPrograms) {
  if (default_device().is_gpu()) GTEST_SKIP() << "host ops need the CPU";
  const Tensor x = numbers({33, 33});
  const auto cube = [](const Tensor& y) { return matmul(matmul(y, y), y); };
  const auto program = compile([&](const Tensor& y) {
    const Tensor square = matmul(y, y);
    const Tensor inner = host_op("cube", {square}, {y.type()}, [&](auto inputs, auto outputs) {
      const Tensor result = cube(sign(Tensor::from_bytes(x.type(), inputs[0])));
      std::ranges::copy(result.bytes(), outputs[0].begin());
    })[0];
    return inner + square;
  });
  EXPECT_TRUE(all_close(program(x), cube(sign(matmul(x, x))) + matmul(x, x)));
}

TEST(Sizes, AProductWithAVastInnerSizeCanBePlanned) {
  const TensorType vast{DType::F32, {int64_t{1} << 33, 3}};
  const auto gram = compile([](const Tensor& x) { return matmul(transpose(x), x); });
  EXPECT_EQ(gram.plan({vast}).flops, 2 * 3 * vast.shape.elements());
}

TEST(Sizes, PositionsGoBeyond32Bits) {
  constexpr int64_t kSide = 100'000;
  const Tensor corner = slice(
      slice(transpose(reshape(arange(kSide * kSide), {kSide, kSide})), 0, -1, kSide), 1, -2, kSide);
  EXPECT_EQ(corner.to_vector<int64_t>(),
            (std::vector{kSide * kSide - kSide - 1, kSide * kSide - 1}));
}

TEST(Threads, SeparateModelsWorkOnSeparateThreads) {
  const Tensor shared = numbers({33, 33}) / 16;
  const auto train = [&] {
    const UseDevice use(Device::cpu(2));
    Variable weight(numbers({33, 33}, 1));
    const auto step = compile([&](const Tensor& x) {
      const auto loss = [&] { return mean(square(tanh(matmul(x, weight)))); };
      weight.assign(weight - value_and_grad(loss, {weight})().grads[0]);
    });
    for (int i = 0; i < 50; ++i) step(shared);
    return weight.value();
  };
  Tensors results(3);
  {
    std::vector<std::jthread> threads;
    for (Tensor& result : results) threads.emplace_back([&] { result = train(); });
  }
  for (const Tensor& result : results) EXPECT_TRUE(all_close(result, train()));
}

}  // namespace
}  // namespace impel::test
