// Training in mixed precision, and on a GPU: the one that IMPEL_TEST_DEVICE names, or else OpenCL.
#include <cstdlib>

#include "impel/checkpoint.h"
#include "jobs/ledger.h"
#include "jobs/problem.h"
#include "jobs/run_state.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// Its gradients overflow until the scale has fallen a few times.
Problem& with_fp16(Problem& problem) {
  problem.options.execution.precision = "fp16";
  problem.task.loss = [](const Tensor& output, const Tensor& labels) {
    const nn::Loss loss = nn::cross_entropy_loss(output, labels);
    return nn::Loss{loss.sum * 16, loss.count};
  };
  return problem;
}

std::vector<double> losses_of(Problem& problem) {
  std::vector<double> losses;
  problem.options.on_step = [&](const Progress& progress) { losses.push_back(progress.loss); };
  problem.train();
  return losses;
}

using MixedPrecision = Scratch;

TEST_F(MixedPrecision, LearnsAsWellAsFp32) {
  const auto train_in = [](const char* precision) {
    Problem problem;
    problem.data = {clusters(200, 1), clusters(400, 2)};
    problem.options.execution.precision = precision;
    return problem.train();
  };
  const TrainResult want = train_in("auto");
  EXPECT_EQ(want.plan.placement.precision, Precision::Fp32);
  for (const char* precision : {"bf16", "fp16"}) {
    const TrainResult got = train_in(precision);
    EXPECT_EQ(name_of(got.plan.placement.precision), precision);
    EXPECT_EQ(got.loss_scale.has_value(), got.plan.placement.precision == Precision::Fp16);
    EXPECT_NE(got.train_loss, want.train_loss);
    EXPECT_NEAR(got.validation->metrics.at("accuracy"), want.validation->metrics.at("accuracy"),
                0.005);
  }
}

TEST_F(MixedPrecision, AnOverflowSkipsTheStepAndLowersTheScale) {
  Problem problem({}, false);
  with_fp16(problem).options.steps = 2;
  const Bits before = bits_of(problem.model.state());
  const TrainResult result = problem.train();
  EXPECT_EQ(result.steps, 2);
  EXPECT_EQ(result.skipped_steps, 2);
  EXPECT_EQ(result.loss_scale, 65536 / 4);
  EXPECT_EQ(problem.optimizer.steps().item<int64_t>(), 0);
  EXPECT_EQ(bits_of(problem.model.state()), before);
}

TEST_F(MixedPrecision, ASkippedStepStillMovesTheRandomNumbersOn) {
  Problem problem({}, false);
  problem.data = {make_dataset({ones({8, 4}), zeros({8}, DType::I64)})};
  with_fp16(problem).options.epochs = 2;
  const TrainResult result = problem.train();
  ASSERT_EQ(result.skipped_steps, 2);
  EXPECT_NE(result.history[0].train_loss, result.history[1].train_loss);
}

TEST_F(MixedPrecision, ScalingChangesNeitherClippingNorMicroBatches) {
  const auto moves = [](const char* precision, int64_t micro_batch_size, double clip) {
    Problem problem({}, false);
    problem.task.loss = [](const Tensor& output, const Tensor& labels) {
      const nn::Loss loss = nn::CrossEntropyLoss{.ignore = 2}(output, labels);
      return nn::Loss{loss.sum / 16, loss.count};
    };
    const Variable weight = problem.model.parameters().front().variable;
    const Tensor before = weight.value();
    nn::SGD optimizer(problem.model.parameters(), {.learning_rate = 1});
    train(problem.model, optimizer, problem.task, {problem.data.train},
          {.steps = 1,
           .micro_batch_size = micro_batch_size,
           .clip = clip,
           .execution = {.threads = 1, .precision = precision}});
    return weight - before;
  };
  for (const double clip : {0.0, 0.005}) {
    const Tensor want = moves("fp32", 0, clip);
    for (const int64_t micro_batch_size : {0, 5}) {
      EXPECT_LT(nn::global_norm({moves("fp16", micro_batch_size, clip) - want}).item(),
                8 * 0x1p-11 * nn::global_norm({want}).item());
    }
  }
}

TEST_F(MixedPrecision, ResumesWithItsPrecisionAndScaleToTheSameBits) {
  Problem unbroken;
  const TrainResult want = with_fp16(unbroken).train();
  ASSERT_GT(want.skipped_steps, 2);
  ASSERT_LT(want.skipped_steps, want.steps);
  Problem first(folder);
  first.options.execution.deterministic = true;
  with_fp16(first).train_until(2);

  Problem second(folder);
  with_fp16(second).options.execution.precision = "auto";
  const TrainResult got = second.resume();
  EXPECT_TRUE(got.plan.placement.deterministic);
  EXPECT_EQ(got.skipped_steps, want.skipped_steps);
  EXPECT_EQ(got.loss_scale, want.loss_scale);
  EXPECT_EQ(got.history, want.history);
  EXPECT_EQ(bits_of(second.optimizer.state()), bits_of(unbroken.optimizer.state()));
}

TEST_F(MixedPrecision, StopsWhenNoScaleHelps) {
  Problem problem;
  with_fp16(problem).options.epochs = 10;
  problem.task.loss = [](const Tensor& output, const Tensor&) {
    return nn::Loss{sum(sqrt(relu(output) * 0)), ones({}, DType::I64)};
  };
  EXPECT_THAT(error_of<Diverged>([&] { return problem.train(); }),
              HasSubstr("least loss scale, a gradient is not finite at step 27"));
}

using Moving = Scratch;

TEST_F(Moving, ARunWhoseDeviceIsGoneGoesOnWhereItIsToldTo) {
  Problem(folder).train_until(2);
  RunState state = decode_run_state(load_resume_state(folder).value(), "");
  state.placement = {"cuda:99", 1, Precision::Tf32};
  const auto variables_of = [](const nn::NamedTensors& values) {
    nn::NamedVariables variables;
    for (const auto& [name, value] : values) variables.push_back({name, Variable(value)});
    return variables;
  };
  const RunVariables variables{variables_of(state.model), variables_of(state.optimizer),
                               variables_of(state.scaler)};
  CheckpointWriter(folder).save_state(encode(state, variables, {}));

  EXPECT_THAT(error_of([&] { return Problem(folder).resume(); }),
              AllOf(HasSubstr("on cuda:99, where it ran"), HasSubstr("Name another device")));
  Problem moved(folder);
  moved.options.execution.device = "cpu";
  const TrainResult result = moved.resume();
  EXPECT_EQ(result.plan.steps_done, 2);
  EXPECT_EQ(result.plan.placement.precision, Precision::Fp32);
}

TEST(Waiting, IsReportedAsAShareOfTheSteps) {
  const double share = Problem().train().data_wait_share;
  EXPECT_GT(share, 0);
  EXPECT_LE(share, 1);
}

class OnGpu : public Scratch {
 protected:
  void SetUp() override {
    Scratch::SetUp();
    const char* name = std::getenv("IMPEL_TEST_DEVICE");
    gpu = name != nullptr ? name : "opencl";
    const std::string problem = error_of([&] { return Device::parse(gpu); });
    if (!problem.empty()) GTEST_SKIP() << problem;
  }

  // With few kinds of kernel to compile.
  static Problem& on(const std::string& device, Problem& problem) {
    problem.options.execution = {
        .device = device, .threads = 1, .precision = "fp32", .deterministic = true};
    problem.data = {clusters(32, 1), clusters(8, 2)};
    return problem;
  }

  std::string gpu;
};

TEST_F(OnGpu, TheLedgerGivesEveryRowOnceAndInOrder) {
  const Device device = Device::parse(gpu);
  Ledger ledger(device, {DType::I64});
  const auto enter =
      compile([&](const Tensor& x) { return ledger.write({x}); }, {.device = device});
  const int64_t first = int64_t{1} << 40;
  int64_t next = first;
  const auto check = [&](const Ledger::Row& row) { EXPECT_EQ(row[0], next++); };
  for (int64_t run = 0; run < 400; ++run) {
    ledger.post(enter(scalar(first + run)), check);
    if (run == 6) ledger.drain(check);
  }
  ledger.drain(check);
  EXPECT_EQ(next, first + 400);
}

TEST_F(OnGpu, TwelveStepsGiveTheCpusLossesAndEachResumesOnTheOther) {
  Problem on_cpu({}, false);
  Problem on_gpu({}, false);
  const std::vector<double> want = losses_of(on("cpu", on_cpu));
  ASSERT_EQ(want.size(), 12);
  EXPECT_THAT(losses_of(on(gpu, on_gpu)), Pointwise(DoubleNear(1e-3), want));

  const std::pair<std::string, std::string> moves[] = {{"cpu", gpu}, {gpu, "cpu"}, {gpu, "auto"}};
  for (const auto& [from, to] : moves) {
    Problem first(folder / (from + to), false);
    on(from, first).train_until(7);
    Problem second(folder / (from + to), false);
    const TrainResult got = on(to, second).resume();
    EXPECT_EQ(got.plan.steps_done, 6);
    EXPECT_EQ(got.plan.placement.device.name(), Device::parse(to == "auto" ? gpu : to).name());
    EXPECT_NEAR(got.train_loss, want.back(), 1e-3);
    if (to == "auto") {
      EXPECT_EQ(bits_of(second.optimizer.state()), bits_of(on_gpu.optimizer.state()));
    }
  }
}

TEST_F(OnGpu, DivergenceAndBadLabelsAreFoundBeforeAnythingIsSaved) {
  const auto failure = [&]<class E>(const Tensor& point, int64_t label, const E& /*kind*/) {
    Problem problem(folder, false);
    on(gpu, problem).data.train =
        make_dataset({concatenate({ones({31, 4}), point}),
                      concatenate({zeros({31}, DType::I64), full({1}, label, DType::I64)})});
    return error_of<E>([&] { return problem.train(); });
  };
  const std::string diverged = failure(full({1, 4}, NAN), 0, Diverged(""));
  const std::string device = std::exchange(gpu, "cpu");
  EXPECT_THAT(diverged, HasSubstr("the loss is not finite at step"));
  EXPECT_EQ(diverged, failure(full({1, 4}, NAN), 0, Diverged("")));
  gpu = device;
  EXPECT_THAT(failure(ones({1, 4}), 77, Error("")), HasSubstr("77"));
  EXPECT_FALSE(holds_checkpoint(folder));
}

}  // namespace
}  // namespace impel::test
