// What is particular to a device with memory and queues of its own. The conformance table covers
// the ops.
#include <gmock/gmock.h>

#include <thread>

#include "backends/gpu/device.h"
#include "backends/gpu/emit/prelude.h"
#include "backends/gpu/modules.h"
#include "base/disk_cache.h"
#include "impel/distributed.h"
#include "impel/functional.h"
#include "impel/gradient.h"
#include "impel/nn/optimizers.h"
#include "impel/random.h"
#include "support/compare.h"
#include "support/devices.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Gpu : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (gpu::count_devices(GetParam()) == 0) GTEST_SKIP() << "there is no such device";
  }

  static Device device() { return Device::parse(GetParam()); }
  static CompileOptions on_device() { return {.device = device()}; }
};

std::vector<float> twelve_losses(const CompileOptions& options) {
  const Variable kernel(make(real({8, 1, 3, 3}, -0.3, 0.3)));
  const Variable weight(make(real({10, 8 * 36}, -0.1, 0.1)));
  nn::AdamW optimizer({{"kernel", kernel}, {"weight", weight}}, {.learning_rate = 0.01});
  const UseGenerator random{Generator(1)};
  const auto step = compile(
      [&](const Tensor& images, const Tensor& labels) {
        return optimizer.minimize([&] {
          const Tensor x = max_pool(relu(conv(images, kernel, {}, {.padding = 1})), 2);
          return cross_entropy(linear(dropout(flatten(x, 1), 0.2), weight), labels);
        });
      },
      options);
  // None is read until all are queued, and each step has a batch of its own.
  Tensors results;
  for (int i = 0; i < 12; ++i) {
    results.push_back(step(make(real({16, 1, 12, 12}), i % 2), make(indices({16}, 0, 10), i % 2)));
  }
  std::vector<float> losses;
  for (const Tensor& result : results) losses.push_back(result.item());
  return losses;
}

TEST_P(Gpu, IsListedWithoutBeingOpened) {
  const bool was_open = gpu::is_open(GetParam(), 0);
  EXPECT_THAT(list_devices(),
              testing::Contains(testing::Field(&DeviceInfo::name, GetParam() + std::string(":0"))));
  EXPECT_EQ(gpu::is_open(GetParam(), 0), was_open);
}

TEST_P(Gpu, TrainsAsTheCpuDoes) {
  const std::vector<float> losses = twelve_losses({.device = device(), .defer_checks = true});
  EXPECT_THAT(losses, testing::Pointwise(testing::FloatNear(1e-4F), twelve_losses({})));
  EXPECT_LT(losses.back(), losses.front() * 0.75F);
}

TEST_P(Gpu, AVariableFollowsTheProgramsThatUseIt) {
  Variable v(Tensor({1.0F, 2.0F}, {2}));
  const auto twice = [&] { v.assign(v * 2); };
  const auto here = compile(twice);
  const auto there = compile(twice, on_device());
  there();
  const Tensor snapshot = v.value();
  there();
  here();
  there();
  EXPECT_THAT(v.value().to_vector(), ElementsAre(16, 32));
  there();
  EXPECT_THAT(v.value().to_vector(), ElementsAre(32, 64));
  EXPECT_THAT(snapshot.to_vector(), ElementsAre(2, 4));
}

TEST_P(Gpu, TakesBatchesThatAnotherThreadSends) {
  // Each takes three turns of the pinned buffers.
  constexpr int64_t kElements = 1'200'001;
  const auto ends =
      compile([](const Tensor& x) { return slice(x, 0, 0, kElements, 600'000) * 2; }, on_device());
  const auto batch = [](int i) {
    const Tensor x(std::vector(kElements, static_cast<float>(i)), {kElements});
    send({x}, device());
    return x;
  };
  Tensors results;
  Tensor next = batch(0);
  for (int i = 0; i < 6; ++i) {
    const Tensor now = next;
    const std::jthread loader([&] { next = batch(i + 1); });
    results.push_back(ends(now));
  }
  for (int i = 0; i < 6; ++i) EXPECT_THAT(results[i].to_vector(), ElementsAre(2 * i, 2 * i, 2 * i));
}

TEST_P(Gpu, ADeferredCheckStillStopsTheLearningAndIsHeard) {
  Variable total(zeros({}));
  const auto add = compile(
      [&](const Tensor& table, const Tensor& index) {
        total.assign(total + sum(take(table, index)));
        return total.value() * 1;
      },
      {.device = device(), .defer_checks = true});
  const Tensor table({1.0F, 2.0F}, {2});
  const auto at = [](int64_t index) { return Tensor(std::vector{index}, {1}); };
  const auto complaint = ThrowsMessage<Error>(HasSubstr("index 7 is out of range"));

  const Tensor before = add(table, at(0));
  const Tensor bad = add(table, at(7));
  const Tensor after = add(table, at(1));
  EXPECT_EQ(before.item(), 1);
  EXPECT_THAT([&] { return after.item(); }, complaint);
  EXPECT_EQ(total.value().item(), 1);
  EXPECT_EQ(add(table, at(1)).item(), 3) << "once it has been heard, the program runs again";
  EXPECT_THAT([&] { return bad.item(); }, complaint);

  const auto unread = [&] {
    for (int i = 0; i < 20; ++i) add(table, at(i == 0 ? 7 : 0));
  };
  EXPECT_THAT(unread, complaint);
  EXPECT_EQ(add(table, at(1)).item(), 5);
}

TEST_P(Gpu, LoadsTheKernelsThatAnEarlierProcessSaved) {
  gpu::Device& gpu = gpu::open_device(GetParam(), 0);
  const std::string text = "(i64 number, GLOBAL i64* out) { if (THREAD == 0) *out = number * 3; }";
  const auto out = gpu.allocate(sizeof(int64_t));
  for (const int64_t number : {5, 6}) {
    gpu::Kernels kernels(gpu.driver(), true);
    gpu::block_of(out.get()).written = gpu.work([&] {
      const std::array blocks{gpu.use(gpu::block_of(out.get()))};
      gpu.launch(kernels.find({&text, 1})[0], number, blocks, 1);
    });
    int64_t result = 0;
    gpu.download(out.get(), &result, sizeof result);
    EXPECT_EQ(result, number * 3);
  }
  const auto dialect =
      device().kind() == Device::Kind::Cuda ? gpu::Dialect::Cuda : gpu::Dialect::OpenCL;
  const auto saved =
      read_cached("kernels", gpu.driver().identity() + source_of({&text, 1}, dialect));
  ASSERT_TRUE(saved);
  void* program = nullptr;
  const runtime::Bytes binary{saved->data(), std::ssize(*saved)};
  EXPECT_EQ(gpu.driver().attempt(&gpu::ModuleTable::load, binary, &program), nullptr);
}

TEST_P(Gpu, RefusesWhatItCannotRun) {
  const auto on_host =
      compile([](const Tensor& x) { return host_op("mine", {x}, {x.type()}, [](auto, auto) {}); },
              on_device());
  EXPECT_THAT([&] { return on_host(ones({2})); },
              ThrowsMessage<Error>(HasSubstr("only on the CPU")));

  const Variable vast(zeros({1 << 20, 1 << 20}));
  const auto total = compile([&] { return sum(vast); }, on_device());
  EXPECT_GE(total.plan({}).total_bytes(), vast.type().bytes());
  EXPECT_THAT([&] { return total(); }, ThrowsMessage<RunError>(HasSubstr("4.0 TiB")));
  EXPECT_THAT([] { return gpu::open_device(GetParam(), 0).allocate(int64_t{1} << 50); },
              ThrowsMessage<RunError>(HasSubstr("out of device memory")));
}

TEST_P(Gpu, HoldsNoMoreThanItsMemory) {
  if (device().kind() == Device::Kind::Cuda) GTEST_SKIP() << "the simulator's own tests show it";
  gpu::Device& gpu = gpu::open_device(GetParam(), 0);
  const int64_t bytes = gpu.facts().largest_block;
  std::vector<std::shared_ptr<std::byte>> held;
  const auto fill = [&] {
    while (std::ssize(held) <= gpu.facts().memory_bytes / bytes)
      held.push_back(gpu.allocate(bytes));
  };
  EXPECT_THAT(fill, ThrowsMessage<RunError>(HasSubstr("out of device memory")));
  held.clear();
  EXPECT_NO_THROW(std::ignore = gpu.allocate(bytes / 2));
}

TEST_P(Gpu, CollectivesOfOneRankGiveTheirInputs) {
  const ProcessGroup alone;
  const auto all = compile(
      [&](const Tensor& x) {
        const Tensor gathered = alone.broadcast(alone.all_gather(x));
        const bool sums = is_float(x.dtype()) || size_of(x.dtype()) >= 4;
        return sums ? alone.reduce_scatter(alone.all_reduce(gathered)) : gathered;
      },
      on_device());
  using enum DType;
  for (const DType dtype : {Bool, U8, I8, I32, I64, F16, BF16, F32}) {
    const Tensor x = cast(make(indices({33, 5}, 0, 100)), dtype);
    eval({x});
    EXPECT_TRUE(all_close(all(x), x)) << name_of(dtype);
  }
}

TEST_P(Gpu, OneThatIsMissingIsAnError) {
  const std::string name = std::string(GetParam()) + ":999";
  EXPECT_THAT([&] { return Device::parse(name); },
              ThrowsMessage<Error>(HasSubstr("'" + name + "' cannot be used")));
  EXPECT_THROW((void)Device::parse(std::string(GetParam()) + ":"), Error);
}

INSTANTIATE_TEST_SUITE_P(Each, Gpu, testing::Values("opencl", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace impel::test
