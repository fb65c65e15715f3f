// Epilogues that are written out must be recognised, and give what their steps would.
#include <gtest/gtest.h>

#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/cpu/find_ending.h"
#include "compiler/graph_of.h"
#include "compiler/pipeline.h"
#include "impel/functional.h"
#include "impel/variable.h"
#include "ir/region.h"
#include "support/compare.h"
#include "support/devices.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

// How many of the function's epilogues are endings, and how many are not.
std::pair<int, int> count_endings(const Function& function, const Tensors& arguments) {
  ir::Types types;
  for (const Tensor& argument : arguments) types.push_back(argument.type());
  const compiler::Plan plan =
      compiler::build_plan(graph_of(function, types).graph, cpu::make_backend(2)->target(),
                           [](const compiler::Launch&) { return int64_t{0}; }, {});
  std::pair counts{0, 0};
  for (const compiler::Launch& launch : plan.launches) {
    if (launch.op != ir::Op::Fused || !ir::region_of(launch.attrs).product) continue;
    ++(cpu::find_ending(launch) || cpu::find_requantization(launch) ? counts.first : counts.second);
  }
  return counts;
}

void check_ending(const Function& function, const Tensors& arguments, std::pair<int, int> counts,
                  const Tolerance& tolerance = summed(DType::F32)) {
  EXPECT_EQ(count_endings(function, arguments), counts);
  const Tensor want = run_on(reference_device(), function, arguments)[0];
  for (const TestDevice& device : devices_under_test()) {
    const UseTestDevice use(device);
    for (const bool packs : {false, true}) {
      const Tensor got = compile(function, {.pack_weights = packs})(arguments)[0];
      EXPECT_TRUE(all_close(got, want, tolerance)) << device.name << (packs ? ", packed" : "");
    }
  }
}

using Finish = Tensor (*)(const Tensor&);

const Finish kFinishes[] = {[](const Tensor& x) { return x; },
                            [](const Tensor& x) { return relu(x); },
                            [](const Tensor& x) { return clamp(x, -0.5, 1.0); },
                            [](const Tensor& x) { return x * sigmoid(x); },
                            [](const Tensor& x) { return sigmoid(x) * x; },
                            [](const Tensor& x) { return gelu(x); },
                            [](const Tensor& x) { return gelu_tanh(x); }};

TEST(Endings, OfAPackedLinearLayerWithAResidual) {
  // The second is deep enough to be summed in parts.
  for (const auto& [rows, depth, width] : {std::array<int64_t, 3>{55, 9, 83}, {7, 4200, 64}}) {
    const Tensor weight = make(real({width, depth}, -1.0 / depth, 1.0 / depth));
    const Tensor bias = make(real({width}));
    for (const Finish finish : kFinishes) {
      check_ending(
          [&](const Tensors& x) -> Tensors { return {finish(linear(x[0], weight, bias) + x[1])}; },
          {make(real({rows, depth})), make(real({rows, width}).sprinkled(std::nan(""), 97))},
          {1, 0});
    }
  }
}

TEST(Endings, OfADepthwiseAndAPointwiseConvolution) {
  constexpr int64_t kChannels = 37;
  const Tensor filters = make(real({kChannels, 1, 3, 3}));
  const Tensor mixing = make(real({kChannels, kChannels, 1, 1}, -0.3, 0.3));
  const Tensor bias = make(real({kChannels}));
  for (const Finish finish : kFinishes) {
    const auto block = [&](const Tensors& x) -> Tensors {
      const Tensor y = finish(conv(x[0], filters, bias, {.padding = 1, .groups = kChannels}));
      return {permute(finish(conv(y, mixing) + y), {0, 2, 3, 1})};
    };
    check_ending(block, {make(real({2, kChannels, 9, 7}))}, {2, 0});
  }
}

TEST(Endings, AreNotFoundInWhatOnlyLooksLikeOne) {
  const Tensor weight = make(real({12, 5}));
  const Tensors arguments{make(real({12, 5})), make(real({12, 12})), make(real({12, 1}))};
  const auto check = [&](Tensor (*rest)(const Tensor&, const Tensors&)) {
    check_ending([&](const Tensors& x) -> Tensors { return {rest(linear(x[0], weight), x)}; },
                 arguments, {0, 1});
  };
  check([](const Tensor& y, const Tensors& x) { return y + transpose(x[1], 0, 1); });
  check([](const Tensor& y, const Tensors& x) { return y + x[2]; });
  check([](const Tensor& y, const Tensors& x) { return y * sigmoid(x[1]); });
  check([](const Tensor& y, const Tensors& x) { return relu(y) + x[1]; });
}

}  // namespace
}  // namespace impel::test
