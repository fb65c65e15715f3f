#include <cmath>

#include "jobs/problem.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Resume : public Scratch {
 protected:
  using Setup = std::function<void(Problem&)>;

  // Stops a run at each place where it can be stopped, and resumes it with all objects made anew.
  void expect_exact_from_anywhere(const Setup& setup) {
    Problem unbroken(folder / "unbroken");
    setup(unbroken);
    int polls = 0;
    unbroken.options.cancelled = [&] { return ++polls < 0; };
    const TrainResult want = unbroken.train();

    for (int stop = 0; stop <= polls; ++stop) {
      SCOPED_TRACE(stop);
      const Path out = folder / std::to_string(stop);
      Problem first(out);
      setup(first);
      const TrainResult part = first.train_until(stop);
      EXPECT_EQ(part.ending == Ending::Cancelled, stop < polls);

      Problem second(out);
      setup(second);
      const TrainResult got = second.resume();
      EXPECT_EQ(got.plan.steps_done, part.steps);
      EXPECT_EQ(got.ending, want.ending);
      EXPECT_EQ(got.history, want.history);
      EXPECT_EQ(got.train_loss, want.train_loss);
      EXPECT_EQ(got.validation, want.validation);
      EXPECT_EQ(bits_of(second.model.state()), bits_of(unbroken.model.state()));
      EXPECT_EQ(bits_of(second.optimizer.state()), bits_of(unbroken.optimizer.state()));
      EXPECT_EQ(bits_of(load_model(out).weights), bits_of(unbroken.model.state()));
    }
  }

  [[nodiscard]] Bits saved_state() const { return bits_of(load_resume_state(folder)->tensors); }
};

TEST_F(Resume, IsExactFromEveryStepAndFromWithinValidation) {
  expect_exact_from_anywhere([](Problem& problem) { problem.options.keep_best = false; });
}

TEST_F(Resume, IsExactWithMicroBatchesEarlyStoppingAndTheBestWeights) {
  expect_exact_from_anywhere([](Problem& problem) {
    problem.data.validation = clusters(3, 2, 1);
    problem.options.epochs = 9;
    problem.options.micro_batch_size = 4;
    problem.options.monitor = "loss";
    problem.options.patience = 1;
  });
}

TEST_F(Resume, IsExactWhenACallbackChangesTheRateAndWhatIsFrozen) {
  expect_exact_from_anywhere([](Problem& problem) {
    problem.data.validation = nullptr;
    problem.options.epochs = 2;
    problem.model.freeze("0");
    problem.options.on_epoch = [&problem](const Progress&, const Epoch&) {
      problem.optimizer.set_learning_rate(0.01);
      problem.model.unfreeze();
    };
  });
}

TEST_F(Resume, IsExactWhenATrainedPartIsFrozenForAWhile) {
  expect_exact_from_anywhere([](Problem& problem) {
    problem.data.validation = nullptr;
    problem.options.on_epoch = [&problem](const Progress& progress, const Epoch&) {
      progress.epoch == 1 ? problem.model.freeze("0") : problem.model.unfreeze();
    };
  });
}

TEST_F(Resume, GoesOnFromThePeriodicCheckpointAfterACrash) {
  Problem unbroken;
  unbroken.train();
  Problem crashing(folder);
  crashing.options.checkpoint.every = 3;
  crashing.options.on_step = [](const Progress& progress) {
    if (progress.step == 8) throw std::runtime_error("crash");
  };
  EXPECT_THROW(crashing.train(), std::runtime_error);
  // As if the crash had also come between saving the state and the model.
  std::filesystem::remove(folder / "model.safetensors");

  Problem second(folder);
  EXPECT_EQ(second.resume().plan.steps_done, 6);
  EXPECT_EQ(bits_of(load_model(folder).weights), bits_of(unbroken.model.state()));
}

TEST_F(Resume, TakesTheThreadCountThatWasChosenAutomatically) {
  const auto run = [&](int usual_threads, int polls) {
    const UseDevice usual(Device::cpu(usual_threads));
    Problem problem(folder);
    problem.options.execution.threads = 0;
    problem.options.checkpoint.resume = true;
    return problem.train_until(polls).plan.placement.device.threads();
  };
  EXPECT_EQ(run(1, 2), 1);
  EXPECT_EQ(run(3, 2), 1);
}

TEST_F(Resume, IsRefusedWithTheDifferenceNamed) {
  Problem(folder).train_until(5);
  const Bits before = saved_state();
  const auto adamw = [](Problem& p, const nn::AdamWOptions& options) {
    p.optimizer = nn::AdamW(p.model.parameters(), options);
  };
  const std::pair<const char*, Setup> cases[] = {
      {"the training data was 28", [](Problem& p) { p.data.train = clusters(28, 9); }},
      {"the training data was 28", [](Problem& p) { p.data.train = clusters(28, 1, 1); }},
      {"the validation data was 12", [](Problem& p) { p.data.validation = nullptr; }},
      {"the number of epochs was 3 and is now 4", [](Problem& p) { p.options.epochs = 4; }},
      {"the batch size was 8 and is now 7", [](Problem& p) { p.options.batch_size = 7; }},
      {"the micro-batch size was none", [](Problem& p) { p.options.micro_batch_size = 4; }},
      {"the seed was 5 and is now 6", [](Problem& p) { p.options.seed = 6; }},
      {"the clipping limit was none", [](Problem& p) { p.options.clip = 1; }},
      {"the patience was none", [](Problem& p) { p.options.patience = 1; }},
      {"the monitored figure was accuracy", [](Problem& p) { p.options.monitor = "loss"; }},
      {"threads was 1 and is now 2", [](Problem& p) { p.options.execution.threads = 2; }},
      {"frozen parameters was []", [](Problem& p) { p.model.freeze("0"); }},
      {"loss was not set", [](Problem& p) { p.options.checkpoint.settings["loss"] = "focal"; }},
      {"the learning rate over the run", [](Problem& p) { p.optimizer.set_learning_rate(1); }},
      {"the learning rate over the run", [&](Problem& p) { adamw(p, {.learning_rate = 0.03}); }},
      {"the beta1 was 0.9",
       [&](Problem& p) {
         adamw(p, {.learning_rate = 0.03, .beta1 = 0.8, .schedule = nn::cosine_schedule(40)});
       }},
      {"5.weight", [](Problem& p) { p.model.add(nn::Linear(3, 3)); }},
  };
  for (const auto& [difference, change] : cases) {
    Problem problem(folder);
    change(problem);
    EXPECT_THAT(error_of([&] { return problem.resume(); }),
                AllOf(HasSubstr("cannot resume"), HasSubstr(difference)));
  }
  EXPECT_EQ(saved_state(), before);
}

TEST_F(Resume, LeavesAModelWithNoStateAlone) {
  Problem(folder).train();
  std::filesystem::remove_all(folder / "resume");
  EXPECT_THAT(error_of([&] { return Problem(folder).resume(); }),
              names(folder, "has no run to resume"));
}

using Divergence = Resume;

TEST_F(Divergence, ALossThatIsNotFiniteLeavesTheLastGoodCheckpoint) {
  Problem problem(folder);
  Variable scale(ones({}));
  scale.set_trainable(false);
  problem.task.forward = [&](const Tensors& x) { return problem.model(x[0]) * scale; };
  problem.options.checkpoint.every = 1;
  Bits last_good;
  problem.options.on_step = [&](const Progress& progress) {
    if (progress.step == 6) scale.assign(full({}, NAN));
    last_good = bits_of(problem.model.state());
  };
  EXPECT_THAT(error_of<Diverged>([&] { return problem.train(); }),
              AllOf(HasSubstr("loss is not finite at step 7"), HasSubstr("of step 6 is kept")));
  for (const auto& [name, bits] : last_good) EXPECT_EQ(saved_state().at("model/" + name), bits);
}

TEST_F(Divergence, WeightsSpoiltUnderAFiniteLossAreNeverSaved) {
  Problem problem(folder);
  // The square root of 0 is fine, but its gradient is not.
  problem.task.loss = [](const Tensor& output, const Tensor&) {
    return nn::Loss{sum(sqrt(relu(output) * 0)), ones({}, DType::I64)};
  };
  problem.options.checkpoint.every = 1;
  EXPECT_THAT(error_of<Diverged>([&] { return problem.train(); }),
              HasSubstr("0.weight is not finite at step 1"));
  EXPECT_FALSE(holds_checkpoint(folder));
}

}  // namespace
}  // namespace impel::test
