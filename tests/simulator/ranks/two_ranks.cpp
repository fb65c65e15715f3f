// Run by mpirun as two ranks, each with a simulated card of its own.
#include "backends/gpu/modules.h"
#include "impel/distributed.h"
#include "impel/language_model.h"
#include "jobs/problem.h"
#include "simulator/cases/fixture.h"
#include "support/compare.h"

namespace impel::test {
namespace {

using simulator::counters;
using simulator::knobs;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kSteps = 5;

class TwoRanks : public OnSimulator {
 protected:
  void SetUp() override {
    ASSERT_EQ(world.size(), 2) << "start it with mpirun -n 2";
    world.set_timeout(60);
  }

  // It has no kernel, so nothing is compiled.
  [[nodiscard]] std::vector<double> sum_on_cards() const {
    const auto sum = compile([this](const Tensor& x) { return world.all_reduce(x); },
                             {.device = Device::cuda()});
    return values_of(sum(Tensor(std::vector<float>{1}, {1})));
  }

  ProcessGroup world = ProcessGroup::world();
};

// The mean loss so far, after each step.
std::vector<double> losses_of(nn::Module& model, const Task& task, const DatasetPtr& data,
                              const char* device, const Parallelism& parallel) {
  nn::SGD optimizer(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9});
  std::vector<double> losses;
  train(model, optimizer, task, {data},
        {.steps = kSteps,
         .batch_size = 3,
         .execution = {.device = device, .threads = 1, .precision = "fp32"},
         .parallel = parallel,
         .on_step = [&](const Progress& progress) { losses.push_back(progress.loss); }});
  return losses;
}

// Both weights are large enough to shard. One rank has two samples of a batch, and the other one.
std::vector<double> perceptron_losses(const char* device, const Parallelism& parallel = {}) {
  const UseGenerator random{Generator(7)};
  nn::Sequential model{nn::Linear(4, 257), relu, nn::Linear(257, 5)};
  return losses_of(model, {}, clusters(3 * kSteps, 1), device, parallel);
}

std::vector<double> decoder_losses(const char* device, const Parallelism& parallel = {}) {
  const UseGenerator random{Generator(7)};
  LanguageModel model = LanguageModel::from_config(R"({"model_type": "gpt2", "vocab_size": 6,
      "n_positions": 2, "n_embd": 4, "n_head": 2, "n_layer": 1, "initializer_range": 0.5,
      "architectures": ["GPT2LMHeadModel"], "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0})");
  const Tensor ids = remainder(reshape(arange(6 * kSteps), {3 * kSteps, 2}), 5);
  const Task task{.forward = [&](const Tensors& in) { return model.forward({in[0]}); }};
  return losses_of(model, task, make_dataset({ids, ids + 1}), device, parallel);
}

auto near_those(const std::vector<double>& want) {
  EXPECT_EQ(want.size(), kSteps);
  return testing::Pointwise(testing::DoubleNear(1e-5), want);
}

// These come first, since the world keeps its communicator once it has one.
TEST_F(TwoRanks, BothSayWhichLacksNccl) {
  knobs().has_nccl = world.rank() == 0;
  EXPECT_THAT([&] { return sum_on_cards(); },
              ThrowsMessage<RunError>(HasSubstr("NCCL, which rank 1 cannot use: libnccl.so.2")));
}

TEST_F(TwoRanks, RefuseToShareACard) {
  knobs().card = 0;
  EXPECT_THAT([&] { return sum_on_cards(); },
              ThrowsMessage<RunError>(HasSubstr("ranks 0 and 1 are on the same GPU")));
}

void check_each_collective(const ProcessGroup& world, const Device& device) {
  std::vector<double> times;
  const auto all = compile(
      [&](const Tensor& x, const Tensor& n) {
        return Tensors{world.all_reduce(x + 1) * 2, world.reduce_scatter(x), world.all_gather(n),
                       world.broadcast(n)};
      },
      {.device = device, .on_run = [&](const ProgramInfo& program, auto seconds) {
         times.assign(seconds.begin() + program.launches, seconds.end());
       }});
  const Tensors got = all(Tensor(std::vector<float>{1, 10.0F * world.rank()}, {2}),
                          Tensor(std::vector<int64_t>{7 + world.rank()}, {1}));
  EXPECT_THAT(values_of(got[0]), ElementsAre(8, 24));
  EXPECT_THAT(values_of(got[1]), ElementsAre(2 + 8 * world.rank()));
  EXPECT_THAT(values_of(got[2]), ElementsAre(7, 8));
  EXPECT_THAT(values_of(got[3]), ElementsAre(7));
  EXPECT_THAT(times, testing::AllOf(testing::SizeIs(4), testing::Each(testing::Gt(0))));
}

TEST_F(TwoRanks, MakeEachCollectiveByNccl) {
  check_each_collective(world, Device::cuda());
  EXPECT_EQ(counters().collectives, 4);
}

TEST_F(TwoRanks, MakeEachCollectiveThroughTheHostOnOpenCl) {
  if (gpu::count_devices("opencl") == 0) GTEST_SKIP() << "there is no OpenCL driver";
  check_each_collective(world, Device::opencl());
}

TEST_F(TwoRanks, TrainAsOneProcessDoesWithEachSharding) {
  const std::vector<double> want = perceptron_losses("cpu");
  using enum Sharding;
  for (const Sharding sharding : {None, Optimizer, Gradients, Weights}) {
    SCOPED_TRACE(name_of(sharding));
    const simulator::Counters before = counters();
    EXPECT_THAT(perceptron_losses("cuda", {world, sharding}), near_those(want));
    EXPECT_GE(counters().collectives - before.collectives, 3 * kSteps);
    EXPECT_GT(counters().overlaps, before.overlaps);
  }
}

TEST_F(TwoRanks, TrainAsOneProcessDoesWithDividedLayers) {
  EXPECT_THAT(decoder_losses("cuda", {.group = world, .tensor_parallel = 2}),
              near_those(decoder_losses("cpu")));
  EXPECT_GE(counters().collectives, 4 * kSteps);
  EXPECT_GT(counters().replays, kSteps);
}

// This comes last, since the cards are of no use afterwards.
TEST_F(TwoRanks, OneGivesUpOnTheOther) {
  EXPECT_THAT(sum_on_cards(), ElementsAre(2));
  for (int turn = 0; turn < 2; ++turn, world.barrier()) {
    if (world.rank() != turn) continue;
    knobs().loses_a_rank = turn == 1;
    const char* const cause =
        turn == 0 ? "no answer from another rank's GPU for 0.1 s" : "remote process exited";
    world.set_timeout(0.1);
    for (int again = 0; again < 2; ++again) {
      EXPECT_THAT([&] { return sum_on_cards(); }, ThrowsMessage<RunError>(HasSubstr(cause)));
    }
    EXPECT_EQ(counters().aborts, 1);
    world.set_timeout(60);
  }
}

}  // namespace
}  // namespace impel::test
