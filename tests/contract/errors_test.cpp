// A caller's mistake gets a plain `Error`, whose one line names the thing and the values.
#include <gmock/gmock.h>

#include <typeinfo>

#include "contract/each_device.h"
#include "impel/functional.h"
#include "impel/gradient.h"
#include "impel/random.h"
#include "support/compare.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

struct Mistake {
  const char* call;
  void (*attempt)();
  std::vector<const char*> words;  ///< What the message must hold.
};

#define MISTAKE(call, ...)                       \
  Mistake {                                      \
    #call, [] { (void)(call); }, { __VA_ARGS__ } \
  }

Tensor floats(const Shape& shape) { return make(real(shape)); }
Tensor integers(const Shape& shape) { return make(indices(shape, 0, 1)); }
Tensor bools(const Shape& shape) { return make(mask(shape)); }
Tensor image() { return floats({2, 4, 5, 7}); }
Tensor heads(int64_t count = 2, int64_t length = 5, int64_t depth = 3) {
  return floats({1, count, length, depth});
}
Tensor twice(const Tensor& x) { return x * 2; }

void expect_error(const std::function<void()>& attempt, const std::vector<const char*>& words) {
  try {
    attempt();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_TRUE(typeid(error) == typeid(Error)) << "not a plain Error: " << message;
    EXPECT_THAT(message, testing::Not(testing::HasSubstr("\n")));
    for (const char* word : words) EXPECT_THAT(message, testing::HasSubstr(word));
  }
}

void expect_errors(std::initializer_list<Mistake> mistakes) {
  for (const Mistake& mistake : mistakes) {
    SCOPED_TRACE(mistake.call);
    expect_error(mistake.attempt, mistake.words);
  }
}

TEST(Mistakes, InMakingAndReadingTensors) {
  expect_errors({
      MISTAKE(Shape({3, -2}), "-2"),
      MISTAKE(Shape({INT64_MAX, 3}), "9223372036854775807"),
      MISTAKE(Tensor({1.0F, 2.0F}, {3}), "[3]"),
      MISTAKE(Tensor(std::vector<bool>(2), {3}), "[3]"),
      MISTAKE(floats({2, 3}).item(), "[2, 3]"),
      MISTAKE(floats({0}).item(), "[0]"),
      MISTAKE(floats({2, 3}).dim(2), "axis 2"),
      MISTAKE(arange(-1), "-1"),
      MISTAKE(Tensor().shape(), "undefined"),
      MISTAKE(Tensor().bytes(), "undefined"),
      MISTAKE(Tensor() + 1, "undefined"),
      MISTAKE(exp(Tensor()), "undefined"),
      MISTAKE(matmul(floats({2, 2}), Tensor()), "undefined"),
      MISTAKE(concatenate({floats({2}), Tensor()}), "undefined"),
      MISTAKE(conv(image(), Tensor()), "undefined"),
      MISTAKE(Variable(Tensor()), "undefined"),
      MISTAKE(Variable().assign(floats({2})), "undefined"),
      MISTAKE(Variable(floats({2})).assign(floats({3})), "f32[2]", "f32[3]"),
      MISTAKE(Variable(floats({2})).assign(integers({2})), "f32[2]", "i64[2]"),
      MISTAKE(Device::parse("abacus"), "abacus"),
      MISTAKE(Device::cpu(-1), "-1"),
  });
}

TEST(Mistakes, InElementwiseOpsAndReductions) {
  expect_errors({
      MISTAKE(floats({2, 3}) + floats({4}), "[2, 3]", "[4]"),
      MISTAKE(floats({0}) < floats({2}), "[0]", "[2]"),
      MISTAKE(-bools({2}), "bool"),
      MISTAKE(bools({2}) - bools({2}), "bool"),
      MISTAKE(where(floats({2}), 1, 0), "where", "f32"),
      MISTAKE(where(bools({2}), floats({3}), 0), "[2]", "[3]"),
      MISTAKE(sum(floats({2, 3}), 2), "sum", "axis 2", "[2, 3]"),
      MISTAKE(mean(floats({2, 3}), -3), "mean", "-3"),
      MISTAKE(sum(floats({2, 3}), {1, -1}), "sum", "axis"),
      MISTAKE(max(floats({2, 0}), 1), "max", "[2, 0]"),
      MISTAKE(min(floats({0})), "min", "[0]"),
      MISTAKE(argmax(floats({2, 0})), "argmax", "[2, 0]"),
      MISTAKE(cumsum(floats({2}), 1), "cumsum", "axis 1"),
      MISTAKE(top_k(floats({3}), 4), "top_k", "4", "3"),
      MISTAKE(top_k(floats({3}), -1), "top_k", "-1"),
  });
}

TEST(Mistakes, InRearrangingAndIndexing) {
  expect_errors({
      MISTAKE(reshape(floats({2, 3}), {4, 2}), "reshape", "[2, 3]", "[4, 2]"),
      MISTAKE(reshape(floats({2, 3}), {4, -1}), "reshape", "[4, -1]"),
      MISTAKE(reshape(floats({2, 3}), {-1, -1}), "reshape", "-1"),
      MISTAKE(reshape(floats({2, 3}), {-2, -3}), "-2"),
      MISTAKE(reshape(floats({2, 0}), {0, -1}), "reshape", "-1"),
      MISTAKE(flatten(floats({2, 3}), 1, 0), "flatten"),
      MISTAKE(squeeze(floats({2, 3}), 1), "squeeze", "[2, 3]"),
      MISTAKE(unsqueeze(floats({2, 3}), 3), "unsqueeze", "3"),
      MISTAKE(permute(floats({2, 3}), {0, 0}), "permute"),
      MISTAKE(permute(floats({2, 3}), {0}), "permute", "[2, 3]"),
      MISTAKE(transpose(floats({3})), "transpose", "[3]"),
      MISTAKE(broadcast_to(floats({2, 3}), {3}), "broadcast", "[2, 3]", "[3]"),
      MISTAKE(broadcast_to(floats({2, 3}), {1, 3}), "broadcast", "[2, 3]", "[1, 3]"),
      MISTAKE(slice(floats({3}), 0, 0, 3, 0), "slice", "step"),
      MISTAKE(flip(floats({3}), 1), "flip", "axis 1"),
      MISTAKE(pad(floats({2, 3}), {1}, {1}), "pad", "[2, 3]"),
      MISTAKE(pad(floats({3}), {-1}, {0}), "pad", "-1"),
      MISTAKE(pad(floats({3}), {INT64_MAX}, {INT64_MAX}), "9223372036854775807"),
      MISTAKE(concatenate({}), "concatenate"),
      MISTAKE(concatenate({floats({2, 3}), floats({2, 4})}), "concatenate", "[2, 3]", "[2, 4]"),
      MISTAKE(concatenate({floats({2, 3}), floats({2})}), "concatenate", "[2, 3]", "[2]"),
      MISTAKE(stack({}), "stack"),
      MISTAKE(stack({floats({2}), floats({3})}), "stack", "[2]", "[3]"),
      MISTAKE(split(floats({7}), 2), "split", "7", "2"),
      MISTAKE(split(floats({7}), 0), "split", "0"),
      MISTAKE(take(floats({3}), floats({2})), "take", "f32"),
      MISTAKE(take(floats({3}), bools({3})), "take", "bool"),
      MISTAKE(gather(floats({2, 3}), integers({2}), 1), "gather", "[2, 3]", "[2]"),
      MISTAKE(gather(floats({2, 3}), integers({4, 3}), 1), "[2, 3]", "[4, 3]"),
      MISTAKE(scatter_add(floats({3}), integers({2}), floats({4}), 0), "[2]", "[4]"),
      MISTAKE(one_hot(floats({2}), 3), "one_hot", "f32"),
      MISTAKE(one_hot(integers({2}), -3), "-3"),
  });
}

TEST(Mistakes, InProductsAndLosses) {
  expect_errors({
      MISTAKE(matmul(floats({32, 784}), floats({10, 784})), "matmul", "[32, 784]", "[10, 784]",
              "transpose"),
      MISTAKE(matmul(floats({}), floats({2})), "matmul", "[]"),
      MISTAKE(matmul(floats({2, 3, 4}), floats({5, 4, 3})), "matmul", "[2, 3, 4]", "[5, 4, 3]"),
      MISTAKE(linear(floats({2, 3}), floats({5, 4})), "linear", "[2, 3]", "[5, 4]"),
      MISTAKE(linear(floats({2, 3}), floats({5, 3}), floats({4})), "linear", "bias", "[4]"),
      MISTAKE(softmax(floats({2, 3}), 2), "softmax", "axis 2"),
      MISTAKE(cross_entropy(floats({4, 3}), integers({5})), "cross_entropy", "[4, 3]", "[5]"),
      MISTAKE(cross_entropy(floats({4, 3}), integers({4, 1})), "cross_entropy", "[4, 1]"),
      MISTAKE(cross_entropy(floats({4, 3}), floats({4})), "cross_entropy", "[4]"),
      MISTAKE(cross_entropy(floats({4, 3}), integers({4}), {.label_smoothing = 1.5}), "smoothing",
              "1.5"),
      MISTAKE(attention(floats({5, 3}), floats({5, 3}), floats({5, 3})), "attention", "[5, 3]"),
      MISTAKE(attention(heads(), heads(2, 5, 4), heads()), "attention", "[1, 2, 5, 4]"),
      MISTAKE(attention(heads(), heads(), heads(2, 6)), "attention", "[1, 2, 6, 3]"),
      MISTAKE(attention(heads(3), heads(), heads()), "attention", "heads"),
      MISTAKE(attention(heads(), heads(0), heads(0)), "attention", "heads"),
      MISTAKE(attention(heads(), heads(), heads(), {.mask = floats({5, 5})}), "attention", "mask",
              "f32"),
      MISTAKE(attention(heads(), heads(), heads(), {.mask = bools({5, 4})}), "mask", "[5, 4]"),
      MISTAKE(attention(heads(), heads(), heads(), {.bias = floats({3, 5, 5})}), "bias",
              "[3, 5, 5]"),
      MISTAKE(attention(heads(), heads(), heads(), {.lengths = integers({2})}), "lengths", "[2]"),
      MISTAKE(attention(heads(), heads(), heads(), {.lengths = floats({1})}), "lengths", "f32"),
      MISTAKE(attention(heads(), heads(), heads(), {.dropout = 1.5}), "1.5"),
  });
}

TEST(Mistakes, InNormsAndImageOps) {
  expect_errors({
      MISTAKE(layer_norm(floats({2, 3}), floats({2})), "layer_norm", "[2, 3]", "[2]"),
      MISTAKE(layer_norm(floats({2, 3}), floats({3}), floats({2})), "layer_norm", "[2]"),
      MISTAKE(rms_norm(floats({3}), floats({2, 3})), "rms_norm", "[2, 3]"),
      MISTAKE(group_norm(image(), 3), "group_norm", "3", "4"),
      MISTAKE(group_norm(image(), 0), "group_norm", "0"),
      MISTAKE(group_norm(image(), 2, floats({2})), "group_norm", "[2]"),
      MISTAKE(batch_norm(image(), {}, {}), "batch_norm", "running"),
      MISTAKE(batch_norm(image(), Variable(floats({3})), Variable(floats({3}))), "batch_norm",
              "[2, 4, 5, 7]", "[3]"),
      MISTAKE(batch_norm(floats({4}), {}, {}, {}, {}, {.training = true}), "batch_norm", "[4]"),
      MISTAKE(batch_norm(floats({1, 4}), {}, {}, {}, {}, {.training = true}), "batch_norm",
              "[1, 4]"),
      MISTAKE(conv(image(), floats({6, 3, 3, 3})), "conv", "[2, 4, 5, 7]", "[6, 3, 3, 3]"),
      MISTAKE(conv(image(), floats({6, 4, 3})), "conv", "[6, 4, 3]"),
      MISTAKE(conv(floats({4, 5, 7}), floats({6, 4, 3, 3})), "[4, 5, 7]", "batch or channel"),
      MISTAKE(conv(floats({2, 4}), floats({6, 4})), "conv", "[2, 4]"),
      MISTAKE(conv(image(), floats({6, 4, 6, 3})), "conv", "6", "5"),
      MISTAKE(conv(image(), floats({6, 4, 6, 3}), {}, {.stride = 2}), "conv", "6", "5"),
      MISTAKE(conv(image(), floats({6, 4, 0, 3})), "conv", "0"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), floats({4})), "conv", "bias", "[4]"),
      MISTAKE(conv(image(), floats({5, 2, 3, 3}), {}, {.groups = 2}), "conv", "groups"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.groups = 0}), "conv", "groups"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.stride = 0}), "conv", "stride"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.stride = {1, 1, 1}}), "conv", "stride"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.padding = -1}), "conv", "padding"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.dilation = 0}), "conv", "dilation"),
      MISTAKE(conv(image(), floats({6, 4, 3, 3}), {}, {.output_padding = 1}), "conv", "output"),
      MISTAKE(conv_transpose(image(), floats({6, 4, 3, 3})), "conv_transpose", "[6, 4, 3, 3]"),
      MISTAKE(conv_transpose(image(), floats({4, 6, 3, 3}), {}, {.padding = 9}), "conv_transpose",
              "padding"),
      MISTAKE(conv_transpose(image(), floats({4, 6, 3, 3}), {}, {.stride = 2, .output_padding = 2}),
              "conv_transpose", "output"),
      MISTAKE(max_pool(image(), 6), "pool", "6", "5"),
      MISTAKE(max_pool(image(), 0), "pool", "window"),
      MISTAKE(max_pool(image(), 2, {.padding = 2}), "pool", "padding"),
      MISTAKE(avg_pool(image(), {2, 2, 2}), "pool", "window"),
      MISTAKE(avg_pool(image(), 2, {.stride = 0}), "pool", "stride"),
      MISTAKE(adaptive_avg_pool(floats({2, 4}), 1), "pool", "[2, 4]"),
      MISTAKE(adaptive_max_pool(floats({1, 1, 0}), 1), "pool", "[1, 1, 0]"),
      MISTAKE(resize(image(), {3, -1}), "resize", "-1"),
      MISTAKE(resize(floats({1, 1, 0}), 2), "resize", "[1, 1, 0]"),
  });
}

TEST(Mistakes, InRandomOps) {
  expect_errors({
      MISTAKE(dropout(floats({3}), 1.5), "dropout", "1.5"),
      MISTAKE(dropout(floats({3}), kNan), "dropout", "nan"),
      MISTAKE(bernoulli({3}, -0.5), "bernoulli", "-0.5"),
      MISTAKE(uniform({3}, 2, 1), "uniform", "2", "1"),
      MISTAKE(normal({3}, 0, -1), "normal", "-1"),
      MISTAKE(random_integers({3}, 5, 5), "random_integers", "5"),
      MISTAKE(random_integers({3}, 0, 300, DType::U8), "random_integers", "u8"),
      MISTAKE(Generator().seek(floats({}), integers({})), "f32"),
  });
}

TEST(Mistakes, InCompilingAndDifferentiating) {
  expect_errors({
      MISTAKE(compile(twice)(floats({2}), floats({2})), "1", "2"),
      MISTAKE(compile(twice)(Tensor()), "undefined"),
      MISTAKE(compile([](const Tensor&) { return Tensor(); })(floats({2})), "undefined"),
      MISTAKE(compile([](const Tensor& x) { return x * x.item(); })(floats({})), "compile"),
      MISTAKE(value_and_grad(twice)(floats({2})), "value_and_grad", "[2]"),
      MISTAKE(value_and_grad([](const Tensor& x) { return argmax(x); })(floats({2})),
              "value_and_grad", "i64"),
      MISTAKE(value_and_grad([](const Tensor&) {})(floats({2})), "value_and_grad"),
  });
}

IMPEL_TEST_ON_EACH_DEVICE(MistakesAtRunTime);

TEST_P(MistakesAtRunTime, AnIndexOutOfRangeIsNamedAndTheProgramStaysUsable) {
  // Enough indices that the bad one falls to a thread other than the caller's.
  constexpr int64_t kCount = 20'011;
  const Tensor table = floats({7, 3});
  const auto column = [](const Tensor& at) { return unsqueeze(at, 1); };
  const std::function<Tensor(const Tensor&)> uses[] = {
      [&](const Tensor& at) { return take(table, at); },
      [&](const Tensor& at) { return gather(table, column(at), 0); },
      [&](const Tensor& at) { return scatter_add(table, column(at), ones({kCount, 3}), 0); },
      [&](const Tensor& at) { return cross_entropy(zeros({kCount, 7}), at); },
      [&](const Tensor& at) {
        return value_and_grad([&](const Tensor& x) { return sum(take(x, at)); })(table).grads[0];
      },
  };
  for (const auto& use : uses) {
    SCOPED_TRACE(&use - uses);
    const auto program = compile(use);
    std::vector<int64_t> at(kCount, 6);
    const Tensor want = program(Tensor(at, {kCount}));
    for (const int64_t bad : {int64_t{7}, int64_t{-8}, (int64_t{1} << 32) + 1}) {
      at.back() = bad;
      expect_error([&] { eval({program(Tensor(at, {kCount}))}); },
                   {std::to_string(bad).c_str(), "7"});
    }
    at.back() = 6;
    EXPECT_TRUE(all_close(program(Tensor(at, {kCount})), want));
  }
}

TEST_P(MistakesAtRunTime, ANegativeLabelDoesNotCountFromTheEnd) {
  const auto loss = [](const Tensor& logits, const Tensor& labels) {
    return cross_entropy(logits, labels);
  };
  const auto gradient = [&](const Tensor& logits, const Tensor& labels) {
    return value_and_grad([&](const Tensor& x) { return loss(x, labels); })(logits).grads[0];
  };
  const Tensor labels({0, -1}, {2});
  expect_error([&] { eval({compile(loss)(floats({2, 3}), labels)}); }, {"-1", "3"});
  expect_error([&] { eval({compile(gradient)(floats({2, 3}), labels)}); }, {"-1", "3"});
}

TEST_P(MistakesAtRunTime, NoWeightLearnsFromABadLabel) {
  Variable weight(floats({3, 4}));
  const auto step = compile([&](const Tensor& labels) {
    const auto loss = [&] { return cross_entropy(linear(floats({2, 4}), weight), labels); };
    weight.assign(weight - value_and_grad(loss, {weight})().grads[0]);
  });
  expect_error([&] { step(Tensor({0, 3}, {2})); }, {"label 3"});
  EXPECT_TRUE(all_close(weight, floats({3, 4})));
}

TEST_P(MistakesAtRunTime, NoIndexFitsAnEmptyAxis) {
  expect_error([] { eval({take(floats({0, 3}), integers({2}))}); }, {"0"});
}

}  // namespace
}  // namespace impel::test
