// The order of a step's launches, as compiled for ranks that need not be there.
#include <gmock/gmock.h>

#include "distributed/jobs.h"
#include "impel/nn/layers.h"
#include "jobs/step.h"

namespace impel::test {
namespace {

using Kind = LaunchCost::Kind;
using Phase = LaunchCost::Phase;

constexpr int64_t kWidth = 256;
constexpr int64_t kLayers = 32;
constexpr int64_t kModelBytes = kLayers * kWidth * kWidth * 4;

std::vector<ProgramInfo> programs_of(nn::Module& model, nn::Optimizer& optimizer, const Task& task,
                                     const std::vector<TensorType>& fields, int64_t samples,
                                     const Parallelism& parallel, StepOptions options = {}) {
  options.layout = distributed::Layout(parallel);
  options.compile.device = Device::cpu(1);
  distributed::distribute(model, optimizer, options.layout);
  return TrainingStep(model, optimizer, complete(task, model), options).plan(fields, samples);
}

std::vector<ProgramInfo> deep_step(Sharding sharding, const StepOptions& options = {}) {
  nn::Sequential model;
  for (int i = 0; i < kLayers; ++i) model.add(nn::Linear(kWidth, kWidth));
  nn::AdamW optimizer(model.parameters());
  return programs_of(model, optimizer, {}, {{DType::F32, {kWidth}}, {DType::I64, {}}}, 16,
                     {detail::absent_group(4), sharding}, options);
}

bool sends_gradients(const LaunchCost& launch) {
  return launch.kind == Kind::Collective && launch.op != "all_gather" &&
         launch.rows > kWidth * kLayers;
}

// For each bucket, the products that run between its start and its wait.
std::vector<int> overlaps(const ProgramInfo& program) {
  std::vector<int> products;
  std::vector<bool> is_bucket;
  size_t ended = 0;
  for (const LaunchCost& launch : program.costs) {
    if (launch.kind == Kind::Collective) {
      products.push_back(0);
      is_bucket.push_back(sends_gradients(launch));
    }
    if (launch.kind == Kind::Wait) ++ended;
    for (size_t i = ended; launch.kind == Kind::Matmul && i < products.size(); ++i) ++products[i];
  }
  EXPECT_EQ(ended, products.size());
  size_t at = 0;
  std::erase_if(products, [&](int) { return !is_bucket[at++]; });
  return products;
}

TEST(Schedule, GradientsLeaveInBucketsWhileTheBackwardPassGoesOn) {
  using enum Sharding;
  for (const Sharding sharding : {None, Optimizer, Gradients, Weights}) {
    SCOPED_TRACE(name_of(sharding));
    std::vector<int> products = overlaps(deep_step(sharding)[0]);
    ASSERT_EQ(products.size(), 8);
    products.pop_back();
    EXPECT_THAT(products, testing::Each(testing::Ge(2)));
  }
}

TEST(Schedule, AccumulatedGradientsAreSentOnceUnlessTheyAreSharded) {
  for (const Sharding sharding : {Sharding::None, Sharding::Optimizer, Sharding::Gradients}) {
    const std::vector<ProgramInfo> programs = deep_step(sharding, {.micro_batch_size = 2});
    const bool each_pass = sharding == Sharding::Gradients;
    EXPECT_EQ(std::ranges::count_if(programs.at(0).costs, sends_gradients), each_pass ? 8 : 0);
    EXPECT_EQ(std::ranges::count_if(programs.at(1).costs, sends_gradients), each_pass ? 0 : 8);
  }
}

TEST(Schedule, EachStageHoldsLessAndTheLastNeverTheWholeModel) {
  const auto bytes = [](Sharding sharding) { return deep_step(sharding)[0].total_bytes(); };
  EXPECT_LT(bytes(Sharding::Optimizer), bytes(Sharding::None) - kModelBytes);
  EXPECT_LT(bytes(Sharding::Gradients), bytes(Sharding::Optimizer) - kModelBytes / 4);
  for (const Recompute recompute : {Recompute::None, Recompute::All}) {
    const ProgramInfo last = deep_step(Sharding::Weights, {.compile = {.recompute = recompute}})[0];
    EXPECT_LT(last.variable_bytes, kModelBytes * 8 / 10);
    EXPECT_LT(last.arena_bytes, kModelBytes * 7 / 10);
  }
}

// A batch of one has no sums over samples, and so quite another program.
TEST(Schedule, TheOrderOfCollectivesDoesNotDependOnTheShare) {
  for (const char* name : {"bert", "norm"}) {
    const auto order = [&](int64_t samples, Recompute recompute) {
      SmallJob job(name, "lamb");
      const StepOptions options{.clip = 1, .compile = {.recompute = recompute}};
      const std::vector<ProgramInfo> programs =
          programs_of(*job.model, *job.optimizer, job.task, job.data.train->fields(), samples,
                      {detail::absent_group(2), Sharding::Weights}, options);
      std::vector<std::pair<std::string_view, int64_t>> calls;
      for (const LaunchCost& launch : programs[0].costs) {
        if (launch.kind == Kind::Collective) calls.emplace_back(launch.op, launch.rows);
      }
      return calls;
    };
    EXPECT_EQ(order(2, Recompute::None), order(64, Recompute::All)) << name;
  }
}

}  // namespace
}  // namespace impel::test
