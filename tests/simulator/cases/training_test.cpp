// The trainer on a card that runs nothing until the host waits for it.
#include "jobs/problem.h"
#include "simulator/cases/fixture.h"

namespace impel::test {
namespace {

class TrainingOnCuda : public OnSimulator {
 protected:
  TrainingOnCuda() { problem.options.execution.device = "cuda"; }

  Problem problem{{}, false};
};

TEST_F(TrainingOnCuda, HearsOfEachStepOnlyWhenLaterOnesAreUnderWay) {
  problem.data = {clusters(8 * 40, 1)};
  problem.options.epochs = 1;
  const Variable weight = problem.model.parameters().front().variable;
  int64_t heard = 0;
  problem.options.on_step = [&](const Progress& progress) {
    EXPECT_EQ(progress.step, ++heard);
    EXPECT_GE(weight.version(), std::min<int64_t>(heard + 4, 40));
  };
  EXPECT_EQ(problem.train().plan.placement.precision, Precision::Bf16);
  EXPECT_EQ(heard, 40);
  EXPECT_GT(simulator::counters().replays, 30);
}

TEST_F(TrainingOnCuda, ChecksTheWeightsWithOneDownload) {
  problem.data.validation = nullptr;
  problem.options.epochs = 1;
  int64_t before = 0;
  problem.options.on_epoch = [&](const Progress&, const Epoch&) {
    before = simulator::counters().downloads;
  };
  problem.train();
  EXPECT_EQ(simulator::counters().downloads - before, 1);
}

TEST_F(TrainingOnCuda, FollowsTheCpuInFp16WithMicroBatches) {
  Problem on_cpu({}, false);
  for (Problem* run : {&problem, &on_cpu}) {
    run->options.micro_batch_size = 3;
    run->options.clip = 1;
    run->options.execution.precision = "fp16";
  }
  const TrainResult want = on_cpu.train();
  const TrainResult got = problem.train();
  EXPECT_EQ(got.skipped_steps, want.skipped_steps);
  EXPECT_NEAR(got.train_loss, want.train_loss, 8 * 0x1p-11);
  EXPECT_NEAR(got.validation->loss, want.validation->loss, 8 * 0x1p-11);
}

// The last step's program is another, and so is that of a batch's last part.
TEST_F(TrainingOnCuda, FindsABadLabelInAnyBatchBeforeTheEpochEnds) {
  problem.options.on_epoch = [](const Progress&, const Epoch&) { ADD_FAILURE(); };
  for (const int64_t micro_batch_size : {0, 3}) {
    for (const int64_t bad : {0, 3, 6, 9}) {
      problem.options.micro_batch_size = micro_batch_size;
      problem.data = {make_dataset({ones({10, 4}), where(arange(10) == bad, 77, 0)})};
      EXPECT_THAT(error_of([&] { return problem.train(); }), testing::HasSubstr("77"));
    }
  }
}

}  // namespace
}  // namespace impel::test
