#include <gmock/gmock.h>

#include "base/machine.h"
#include "impel/commands/plan.h"
#include "jobs/commands/plan/cluster.h"
#include "jobs/run_plan.h"
#include "runtime/arena.h"

namespace impel::test {
namespace {

// Two micro-batches on each of 4 cards.
PlanJob job_with(std::optional<Sharding> sharding) {
  PlanJob job{.gpu = "a100-80gb", .ranks = 4};
  job.work.model = "mlp";
  job.work.options = {.batch_size = 16, .micro_batch_size = 2, .parallel = {.sharding = sharding}};
  return job;
}

int64_t elements_sent(const PlanReport& report, std::string_view exchange) {
  int64_t elements = 0;
  for (const auto& [cost, seconds] : report.launches) {
    if (cost.op == exchange) elements += cost.rows;
  }
  return elements;
}

TEST(PlanOnRanks, EachStageDividesItsPartAndSendsInItsTime) {
  const PlanReport none = run_plan(job_with(Sharding::None));
  const PlanReport optimizer = run_plan(job_with(Sharding::Optimizer));
  const PlanReport gradients = run_plan(job_with(Sharding::Gradients));
  const PlanReport weights = run_plan(job_with(Sharding::Weights));
  // Biases are too small to shard.
  const auto a_quarter_of = [](int64_t bytes) {
    return testing::AllOf(testing::Ge(bytes / 4), testing::Le(bytes * 26 / 100));
  };
  const MemoryPlan& whole = none.estimate.memory;
  EXPECT_THAT(optimizer.estimate.memory.optimizer, a_quarter_of(whole.optimizer));
  EXPECT_GE(optimizer.estimate.memory.gradients, whole.weights);
  EXPECT_LT(gradients.estimate.memory.gradients, whole.weights);
  EXPECT_EQ(gradients.estimate.memory.weights, whole.weights);
  EXPECT_THAT(weights.estimate.memory.weights, a_quarter_of(whole.weights));

  // These are the launches of one micro-batch.
  const int64_t most = none.parameters * 99 / 100;
  EXPECT_LT(elements_sent(none, "all_reduce"), none.parameters - most);
  EXPECT_EQ(elements_sent(optimizer, "reduce_scatter"), 0);
  EXPECT_GT(elements_sent(gradients, "reduce_scatter"), most);
  EXPECT_EQ(elements_sent(gradients, "all_gather"), 0);
  EXPECT_GT(elements_sent(weights, "all_gather"), most);
}

TEST(PlanOnRanks, TakesTheLeastShardingThatFits) {
  PlanJob job = job_with(std::nullopt);
  job.work.model = "gpt-tiny";
  for (const Sharding stage :
       {Sharding::None, Sharding::Optimizer, Sharding::Gradients, Sharding::Weights}) {
    const Estimate plan = run_plan(job).estimate;
    EXPECT_EQ(plan.sharding, stage);
    EXPECT_TRUE(plan.fits);
    EXPECT_EQ(plan.recompute, Recompute::None);
    // The most that leaves this stage too little room.
    int64_t limit = 2 * plan.memory.total();
    while (room_within(limit) >= plan.memory.total()) limit -= 1 << 12;
    job.work.options.memory = limit;
  }
}

TEST(PlanOnRanks, DividedLayersShareTheCacheAndSumTheirOutputs) {
  PlanJob job{.mode = "decode", .gpu = "t4"};
  job.work.model = "gpt-tiny";
  const PlanReport whole = run_plan(job);
  job.ranks = job.work.options.parallel.tensor_parallel = 2;
  const PlanReport halved = run_plan(job);
  EXPECT_LT(halved.estimate.memory.weights, whole.estimate.memory.weights * 6 / 10);
  EXPECT_LT(halved.estimate.memory.activations, whole.estimate.memory.activations);
  EXPECT_GT(elements_sent(halved, "all_reduce"), 0);
  EXPECT_THAT(plan_page(halved), testing::HasSubstr("tensor-parallel over 2"));
}

TEST(PlanOnRanks, LambKeepsTwoMomentsAndLarsOne) {
  for (const auto& [name, moments] : {std::pair{"lamb", 2}, std::pair{"lars", 1}}) {
    PlanJob job{.optimizer = name, .gpu = "t4"};
    job.work.model = "mlp";
    const PlanReport report = run_plan(job);
    EXPECT_EQ(report.optimizer, name);
    EXPECT_NEAR(report.estimate.memory.optimizer, 4 * moments * report.parameters, 1000);
  }
}

TEST(PlanOnRanks, WorkHidesOnlyTheCollectivesThatAreUnderWay) {
  using Kind = LaunchCost::Kind;
  // Each of two ranks sends half of 1,000 bytes, twice, which takes a second.
  const PlannedLaunch sum{
      {.bytes = 2000, .kind = Kind::Collective, .op = "all_reduce", .count = 2}};
  const PlannedLaunch wait{{.kind = Kind::Wait}};
  std::vector<PlannedLaunch> launches{sum, sum, {{}, 1.5}, wait, wait, sum, wait};
  planning::time_collectives({2, 1000, 0, 1}, {.replicas = 2}, launches);
  EXPECT_EQ(launches[3].seconds, 0);
  EXPECT_NEAR(launches[4].seconds, 0.5, 1e-3);
  EXPECT_NEAR(launches[6].seconds, 1, 1e-3);
}

// Else a rank would hold a whole weight beside it while it saves, and no plan would hold.
TEST(PlanOnRanks, AVacatedArenaLeavesMemoryAndServesAgain) {
  constexpr int64_t kBytes = 16 << 20;
  const auto use = [] {
    const runtime::Arena::Lease lease(kBytes);
    std::fill_n(lease.data(), kBytes, std::byte{1});
    return lease.arena();
  };
  const auto arena = use();
  const int64_t before = resident_bytes();
  runtime::Arena::vacate();
  EXPECT_LT(resident_bytes(), before - kBytes / 2);
  EXPECT_EQ(use(), arena);
}

}  // namespace
}  // namespace impel::test
