// However a run is spread, it gives what one process does.
#include <fmt/core.h>

#include <mutex>
#include <set>

#include "distributed/jobs.h"
#include "distributed/ranks.h"
#include "impel/nn/layers.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "tensor/division.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using enum Sharding;

constexpr double kTolerance = 1e-4;

struct Way {
  std::string model;
  std::string rule;
  Sharding sharding = None;
  int tensor_parallel = 1;
  int64_t micro_batch_size = 0;
  bool lora = false;
};

class Spreading : public Ranks {
 protected:
  void expect_as_alone(const Way& way, const std::function<void(SmallJob&)>& change = {}) {
    const std::string name =
        fmt::format("{}{}, {}, {} ranks, sharded {}, tensor-parallel {}, micro-batch {}", way.model,
                    way.lora ? " with LoRA" : "", way.rule, size, name_of(way.sharding),
                    way.tensor_parallel, way.micro_batch_size);
    SCOPED_TRACE(name);
    SmallJob spread(way.model, way.rule, way.lora);
    if (change) change(spread);
    spread.options.parallel = {world, way.sharding, way.tensor_parallel};
    spread.options.micro_batch_size = way.micro_batch_size;
    spread.options.checkpoint = {.folder = shared / "run", .overwrite = true};
    const TrainResult got = spread.train();
    const nn::NamedTensors own = nn::values_of(spread.model->state());
    // The file is rank 0's work, so this holds every rank to it.
    EXPECT_EQ(gap(own, load_model(shared / "run").weights), 0);
    if (rank > 0) return;

    SmallJob alone(way.model, way.rule, way.lora);
    if (change) change(alone);
    const TrainResult want = alone.train();
    const double losses = gap(spread.losses, alone.losses);
    const double weights =
        gap(load_model(shared / "run").weights, nn::values_of(alone.model->state()));
    EXPECT_EQ(spread.losses.size(), 20);
    EXPECT_LE(losses, kTolerance);
    if (way.rule == "sgd") {
      EXPECT_LE(weights, kTolerance);
    }
    EXPECT_NEAR(got.validation->loss, want.validation->loss, kTolerance);
    EXPECT_EQ(got.validation->confusion, want.validation->confusion);
    EXPECT_NEAR(got.validation->metrics.at("f1"), want.validation->metrics.at("f1"), 1e-9);
    if (runs_everything()) fmt::print("{}: losses {:.1e}, weights {:.1e}\n", name, losses, weights);
  }

  // Every sharding and every optimiser is in the sample that each number of ranks takes in turn.
  void expect_each_way(const std::string& model, int turn, int tensor_parallel = 1) {
    const std::array<std::string, 4> rules{"sgd", "adamw", "lamb", "lars"};
    for (int stage = 0; stage < 4; ++stage) {
      for (int rule = 0; rule < 4; ++rule) {
        if (!runs_everything() && (stage != (turn + size) % 4 || rule != turn % 4)) continue;
        expect_as_alone({model, rules.at(rule), static_cast<Sharding>(stage), tensor_parallel});
      }
    }
  }
};

TEST_F(Spreading, Cnn) { expect_each_way("cnn", 3); }
TEST_F(Spreading, GptWithDropout) { expect_each_way("gpt", 0); }
TEST_F(Spreading, BertWithUnevenLengths) { expect_each_way("bert", 2); }
TEST_F(Spreading, BatchNorm) { expect_each_way("norm", 4); }

TEST_F(Spreading, DividedLayers) {
  if (size % 2 != 0) GTEST_SKIP() << "it takes an even number of ranks";
  expect_each_way("gpt", 6, 2);
  if (runs_everything()) expect_each_way("bert", 1, 2);
  if (runs_everything() || size == 2) expect_as_alone({"t5", "sgd", None, 2});
  if (runs_everything() || size == 4) expect_as_alone({"llama", "sgd", Weights, 2, 0, true});
}

TEST_F(Spreading, MicroBatches) {
  for (const Sharding sharding : {None, Optimizer, Gradients, Weights}) {
    if (!runs_everything() && sharding != static_cast<Sharding>(size % 4)) continue;
    expect_as_alone({"cnn", "sgd", sharding, 1, 2});
  }
}

TEST_F(Spreading, MixupFindsPartnersInOtherShares) {
  if (!runs_everything() && size != 3) GTEST_SKIP() << "it is tried on three ranks";
  const auto mixed = [&](const ProcessGroup& group) {
    SmallJob job("cnn", "sgd");
    job.data = {mix_up(job.data.train, 3, 1), nullptr};
    job.task = {.loss = [](const Tensor& y, const Tensor& shares) {
      return nn::Loss{-sum(log_softmax(y, 1) * shares), scalar(y.dim(0))};
    }};
    job.options.parallel.group = group;
    job.train();
    return job.losses;
  };
  EXPECT_LE(gap(mixed(world), mixed({})), kTolerance);
}

TEST_F(Spreading, LowerPrecisionsStayClose) {
  if (!runs_everything() && size != 2) GTEST_SKIP() << "it is tried on two ranks";
  const auto losses = [&](const Parallelism& parallel, const char* precision) {
    SmallJob job("norm", "sgd");
    job.options.parallel = parallel;
    job.options.execution.precision = precision;
    job.train();
    return job.losses;
  };
  // Each is within a few roundings of its own type, and would not be so without them.
  const std::vector<double> exact = losses({}, "fp32");
  const auto is_near = AllOf(testing::Gt(0), testing::Lt(0.02));
  // The loss scaler skips its first steps, so fp16 is held to one process's fp16.
  EXPECT_THAT(gap(losses({world, Weights}, "fp16"), losses({}, "fp16")), is_near);
  EXPECT_THAT(gap(losses({world, Optimizer, 1, true}, "fp32"), exact), is_near);
}

class Watched final : public Dataset {
 public:
  explicit Watched(DatasetPtr data) : data_(std::move(data)) {}

  [[nodiscard]] int64_t size() const override { return data_->size(); }
  [[nodiscard]] std::vector<TensorType> fields() const override { return data_->fields(); }
  [[nodiscard]] uint64_t fingerprint() const override { return 0; }
  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    reads += std::ssize(samples);
    data_->read(samples, buffers);
  }

  mutable std::atomic<int64_t> reads = 0;

 private:
  DatasetPtr data_;
};

TEST_F(Spreading, ARankReadsAndHoldsOnlyItsShare) {
  SmallJob job("cnn", "adamw");
  const auto watched = std::make_shared<Watched>(job.data.train);
  job.data = {watched, nullptr};
  job.options = {
      .batch_size = 12, .execution = job.options.execution, .parallel = {world, Weights}};
  train(*job.model, *job.optimizer, job.task, job.data, job.options);
  // The batches have 12, 12 and 7 samples.
  EXPECT_EQ(watched->reads, 24 / size + 7 / size + (rank < 7 % size ? 1 : 0));
  for (const nn::NamedVariables& variables : {job.model->state(), job.optimizer->state()}) {
    double whole = 0;
    double held = 0;
    for (const auto& [name, variable] : variables) {
      whole += static_cast<double>(variable.type().bytes());
      held += static_cast<double>(detail::held(variable).type().bytes());
    }
    EXPECT_NEAR(held / whole, 1.0 / size, 0.02);
  }
}

TEST_F(Spreading, RanksThatStartFromOtherWeightsTakeTheFirstOnes) {
  const auto trained = [&](const ProcessGroup& group) {
    SmallJob job("norm", "sgd");
    Variable last = job.model->parameters().back().variable;
    last.assign(last + group.rank());
    job.data.validation = nullptr;
    job.options.steps = 2;
    job.options.parallel.group = group;
    job.train();
    return job.losses;
  };
  EXPECT_LE(gap(trained(world), trained({})), kTolerance);
}

TEST_F(Spreading, DifferencesAreCaughtBeforeAnythingIsWritten) {
  if (size == 1) GTEST_SKIP() << "it takes several ranks";
  const auto complaint = [&](const std::function<void(SmallJob&)>& change) {
    SmallJob job("cnn", "sgd");
    job.options.parallel.group = world;
    job.options.checkpoint.folder = shared / "run";
    if (rank == 1) change(job);
    return error_of([&] { return job.train(); });
  };
  EXPECT_EQ(complaint([](SmallJob& job) { job.options.seed = 4; }),
            "rank 1 was given another job: the seed is 4 there, and 3 on rank 0");
  EXPECT_THAT(complaint([](SmallJob& job) { job.data.train = job.data.validation; }),
              HasSubstr("the training data is 13 samples"));
  EXPECT_THAT(complaint([](SmallJob& job) { job.options.parallel.sharding = Weights; }),
              HasSubstr("the sharding is weights there"));
  EXPECT_THAT(complaint([](SmallJob& job) { job.optimizer->set_learning_rate(1); }),
              HasSubstr("the learning rate"));
  EXPECT_THAT(complaint([](SmallJob& job) { job.model->freeze("fc1"); }), HasSubstr("frozen"));
  EXPECT_FALSE(path_exists(shared / "run"));
}

TEST_F(Spreading, ADegreeThatDoesNotDivideIsRefused) {
  const auto complaint = [&](const std::string& model, int degree) {
    SmallJob job(model, "sgd");
    job.options.parallel = {.group = world, .tensor_parallel = degree};
    return error_of([&] { return job.train(); });
  };
  EXPECT_THAT(complaint("gpt", 5), HasSubstr("needs a multiple of 5 ranks"));
  EXPECT_THAT(complaint("gpt", 0), HasSubstr("at least 1"));
  if (size > 1) {
    EXPECT_THAT(complaint("cnn", size), HasSubstr("language model, which this is not"));
  }
  if (size > 2) {
    EXPECT_THAT(complaint("llama", size),
                HasSubstr(size == 3 ? "model's 4 attention heads" : "model's 2 key heads"));
  }
}

}  // namespace
}  // namespace impel::test
