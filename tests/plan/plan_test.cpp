#include "impel/commands/plan.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/energy.h"
#include "base/machine.h"
#include "cli/program.h"
#include "impel/ops.h"
#include "impel/safetensors.h"
#include "jobs/commands/plan/catalogue.h"

namespace impel::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

PlanJob job_on(const std::string& gpu, int64_t ranks, int64_t batch_size) {
  PlanJob job{.length = 64, .gpu = gpu, .ranks = ranks};
  job.work.model = "gpt-tiny";
  job.work.options.batch_size = batch_size;
  return job;
}

Estimate estimate_of(const PlanJob& job) { return run_plan(job).estimate; }

double seconds_in(const Estimate& estimate, Limit limit) {
  return estimate.seconds_by_limit.at(static_cast<size_t>(limit));
}

TEST(Plan, ItsPartsAddUp) {
  const PlanReport report = run_plan(job_on("a100-40gb", 1, 256));
  const Estimate& plan = report.estimate;
  EXPECT_EQ(plan.memory.weights, 4 * report.parameters);
  EXPECT_NEAR(plan.memory.optimizer, 8 * report.parameters, 1000);
  EXPECT_DOUBLE_EQ(std::reduce(plan.seconds_by_limit.begin(), plan.seconds_by_limit.end()),
                   plan.step_seconds);
  EXPECT_DOUBLE_EQ(plan.samples_per_second * plan.step_seconds, 256);
  EXPECT_DOUBLE_EQ(plan.dollars, plan.dollars_per_hour * plan.total_seconds / 3600);
  // No launch may beat the roofline.
  for (const auto& [cost, seconds] : report.launches) {
    EXPECT_LE(static_cast<double>(cost.product_flops), seconds * report.flops_per_second);
    EXPECT_LE(static_cast<double>(cost.cold_bytes), seconds * report.bytes_per_second);
  }
}

TEST(Plan, TheLargestBatchFitsAndALargerOneIsSplit) {
  const int64_t largest = run_plan(job_on("t4", 1, 8)).largest_batch;
  EXPECT_EQ(estimate_of(job_on("t4", 1, largest)).micro_batch_size, largest);
  const Estimate more = estimate_of(job_on("t4", 1, largest * 11 / 10));
  EXPECT_TRUE(more.fits);
  EXPECT_TRUE(more.micro_batch_size <= largest || more.recompute != Recompute::None);
}

TEST(Plan, NamesWhatLimitsAJob) {
  EXPECT_EQ(estimate_of(job_on("h100-sxm", 1, 1)).limit(), Limit::Launches);
  PlanJob job = job_on("t4", 1, 4096);
  job.work.options.execution.precision = "fp32";
  EXPECT_EQ(estimate_of(job).limit(), Limit::Compute);
  job = job_on("t4", 1, 1);
  job.work.model = "gpt2";
  job.mode = "decode";
  EXPECT_EQ(estimate_of(job).limit(), Limit::Bandwidth);
  EXPECT_EQ(estimate_of(job_on("rtx-4090", 512, 512)).limit(), Limit::Communication);
}

TEST(Plan, MoreCardsAreFasterButNeverInProportion) {
  PlanJob job = job_on("a100-80gb", 1, 2048);
  job.scale = true;
  const std::vector<Estimate> scaling = run_plan(job).scaling;
  ASSERT_EQ(scaling.size(), 11U);
  EXPECT_EQ(seconds_in(scaling[0], Limit::Communication), 0);
  for (size_t i = 1; i < scaling.size(); ++i) {
    EXPECT_GT(scaling[i].samples_per_second, scaling[i - 1].samples_per_second);
    EXPECT_LT(scaling[i].samples_per_second, 2 * scaling[i - 1].samples_per_second);
  }
}

TEST(Plan, SlicesOnlyWholeHeads) {
  PlanJob job = job_on("t4", 3, 8);
  job.work.options.parallel.tensor_parallel = 3;
  EXPECT_THAT([&] { return run_plan(job); },
              testing::ThrowsMessage<Error>(HasSubstr("4 attention heads")));
}

TEST(Plan, WarnsOfSplittingBatchNorm) {
  PlanJob job{.gpu = "t4"};
  job.work.model = "unet";
  job.work.options.micro_batch_size = 2;
  EXPECT_THAT(run_plan(job).advice, testing::Contains(HasSubstr("Batch norm would see 2")));
}

TEST(Plan, EachDeviceTimesItsLaunches) {
  for (const DeviceInfo& info : list_devices()) {
    if (!info.problem.empty()) continue;
    std::vector<double> times;
    const auto step = compile([](const Tensor& x) { return sum(matmul(x, x), 0); },
                              {.device = Device::parse(info.name),
                               .on_run = [&](const ProgramInfo&, std::span<const double> seconds) {
                                 times.assign(seconds.begin(), seconds.end());
                               }});
    EXPECT_EQ(step(ones({2, 2})).to_vector(), (std::vector<float>{4, 4})) << info.name;
    EXPECT_THAT(times, testing::ElementsAre(testing::Gt(0), testing::Gt(0))) << info.name;
  }
}

TEST(Plan, AFunctionForAnAbsentGpuCannotBeCalled) {
  const auto twice = compile([](const Tensor& x) { return x + x; }, {.absent_gpu = AbsentGpu{}});
  EXPECT_EQ(twice.plan({{DType::F32, {int64_t{1} << 40}}}).launches, 1);
  EXPECT_THAT([&] { twice(ones({2})); }, testing::ThrowsMessage<Error>(HasSubstr("not here")));
}

TEST(Catalogue, GivesEveryFigureASourceAndADate) {
  const json cards = json::parse(MappedFile("../data/gpus.json").text());
  EXPECT_EQ(cards.size(), planning::read_catalogue().size());
  for (const auto& card : cards.items()) {
    for (const json& group : card.value().at("figures")) {
      EXPECT_THAT(group.value("date", ""), testing::MatchesRegex("20[0-9]{2}-[0-9]{2}"))
          << card.key();
      const char* start = group.contains("dollars_per_hour") ? "assumed: " : "";
      EXPECT_THAT(group.at("source").get<std::string>(), testing::StartsWith(start)) << card.key();
    }
  }
}

class Planning : public Program {
 protected:
  [[nodiscard]] json plan(const std::string& arguments) const {
    return json::parse(succeed("plan " + arguments + " --json"));
  }
};

TEST_F(Planning, NeedsOnlyAConfigAndShardsAsLittleAsFits) {
  put("wide/config.json", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
      "hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 2,
      "num_attention_heads": 64, "vocab_size": 1000})");
  const json alone = plan("wide/config.json --gpu t4");
  EXPECT_GT(alone["parameters"], 1'900'000'000);
  EXPECT_EQ(alone["fits"], false);
  EXPECT_THAT(alone["advice"][0].get<std::string>(), HasSubstr("--lora"));
  EXPECT_EQ(plan("wide --gpu t4 --lora 8")["fits"], true);
  EXPECT_EQ(plan("wide --gpu a100-80gb --ranks 4")["sharding"], "none");
  EXPECT_EQ(plan("wide --gpu rtx-3090 --ranks 4")["sharding"], "optimizer");
}

TEST_F(Planning, GivesTheCommandThatTrainsSo) {
  EXPECT_EQ(
      plan("mlp --gpu=t4 --data data --gpus 2 --budget 5 --memory 9G --optimizer lars")["command"],
      "impel train mlp --data data --memory 9G --batch-size 64 --optimizer lars --gpus 2 "
      "--shard none");
  put("it's/config.json", R"({"model_type": "gpt2", "n_layer": 1})");
  EXPECT_EQ(plan("it's/config.json --gpu t4 --ranks 64 --seq-len 8 --shard weights")["command"],
            R"(mpirun -n 64 impel train 'it'\''s' --data DATA --max-length 8 --batch-size 256 )"
            "--optimizer adamw --shard weights");
}

TEST_F(Planning, TakesItsStepsFromTheData) {
  const json planned = plan("cnn --data data --epochs 3 --batch-size 32 --gpu t4");
  EXPECT_EQ(planned["steps"], 15);
  EXPECT_FALSE(path_exists(folder / "runs"));
}

TEST_F(Planning, KeepsOnlyAnAdaptersBestEpoch) {
  std::string text;
  for (int i = 0; i < 400; ++i) text += "line " + std::to_string(i) + "\n";
  put("text.txt", text);
  succeed("train gpt-tiny --data text.txt --layers 1 --steps 1 --device cpu --out base");
  const auto weights = [&](const std::string& epochs) -> double {
    return plan("base --data text.txt --lora 1 --gpu t4 --epochs " + epochs)["memory"]["weights"];
  };
  EXPECT_LT(weights("3"), 1.1 * weights("1"));
}

TEST_F(Planning, TakesTheUsersCardsAndPrices) {
  put("cards.json", R"({"T4": {"figures": [{"dollars_per_hour": 9}]},
      "My card": {"figures": [{"fp32_tflops": 2, "memory_gib": 4, "bandwidth_gb_per_s": 100, "l2_mib": 1,
        "multiprocessors": 8, "host_link_gb_per_s": 8, "peer_link_gb_per_s": 8, "per_machine": 1,
        "network_gb_per_s": 1, "watts": 90, "dollars_per_hour": 0.1, "dollars": 100}]}})");
  EXPECT_EQ(plan("mlp --gpu t4 --ranks 2 --catalogue cards.json")["dollars_per_hour"], 18);
  EXPECT_EQ(plan("mlp --gpu MY_CARD --catalogue cards.json")["precision"], "fp32");
}

TEST_F(Planning, RefusesWhatCannotBe) {
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--gpu h100-smx", "did you mean h100-sxm?"},
           {"--gpu a100", "did you mean a100-40gb or a100-80gb?"},
           {"--gpu t4 --precision bf16", "t4 has no bf16"},
           {"--gpu t4 --ranks 0", "from 1 to"},
           {"--ranks 2 --gpus 2", "either --gpus or --ranks"},
           {"--gpus 2 --device cpu", "see --ranks"},
           {"--gpu t4 --optimizer adam", "lamb or lars"},
           {"--gpu t4 --ranks 128 --batch-size 64", "a batch of 64 cannot be shared"},
           {"--gpu t4 --ranks 2 --tensor-parallel 2", "layers of a language model"},
           {"--gpu t4 --ranks 3 --tensor-parallel 2", "must divide"},
           {"--gpu t4 --shard weights", "needs several copies"},
           {"--gpu t4 --memory lots", "is not a size"},
           {"--gpu t4 --deadline 5", "is not a time"},
           {"--gpu t4 --epochs 2", "needs --data"}}) {
    EXPECT_THAT(run("plan mlp " + arguments), refused(cause)) << arguments;
  }
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"t4": {"figures": [)", "cards.json"},
           {R"({"t4": {"figures": [{"wats": 3}]}})", "did you mean watts?"},
           {R"({"t4": {"figures": [{"watts": -3}]}})", "must be from"},
           {R"({"t4": {"figures": [{"watts": "70"}]}})", "watts"},
           {R"({"t4": {"watts": 70}})", "in the list 'figures'"},
           {R"({"new": {"figures": [{"watts": 70}]}})", "has no fp32_tflops"}}) {
    put("cards.json", text);
    EXPECT_THAT(run("plan mlp --gpu t4 --catalogue cards.json"), refused(cause)) << text;
  }
}

// One test, so that the CPU is calibrated once.
TEST_F(Planning, ComparesAndProfilesThisMachine) {
  const json planned = plan("mlp --compare --by cost --budget 100 --html plan.html");
  EXPECT_LE(planned["step_ms_high"].get<double>(), 1.5 * planned["step_ms_low"].get<double>());
  const json& ranking = planned["ranking"];
  ASSERT_GT(ranking.size(), planning::read_catalogue().size());
  EXPECT_TRUE(
      std::ranges::is_sorted(ranking, {}, [](const json& each) { return each["dollars"]; }));
  EXPECT_THAT(planned["verdict"].get<std::string>(), HasSubstr("CPU is enough"));
  EXPECT_THAT(MappedFile(folder / "plan.html").text(), HasSubstr("h100-sxm"));
  EXPECT_THAT(succeed("plan mlp --compare --deadline 0.001s"), HasSubstr("None of these meets"));

  // With the threads that were calibrated, the ranks take turns on the cores.
  const json shared =
      plan(fmt::format("mlp --device cpu --ranks 4 --shard weights --threads {}", usable_cores()));
  EXPECT_EQ(shared["batch_size"], 4 * planned["batch_size"].get<int>());
  EXPECT_LT(shared["memory"]["weights"], 0.26 * planned["memory"]["weights"].get<double>());
  EXPECT_LT(shared["capacity_bytes"], usable_memory() / 4 + 1);
  EXPECT_GT(shared["step_ms_by_limit"]["communication"], 0);
  EXPECT_THAT(shared["command"].get<std::string>(), testing::EndsWith("--ranks 4 --shard weights"));

  const Outcome bench = run("bench mlp --device cpu --steps 4 --profile trace.json --json");
  const int launches = json::parse(bench.out)["launches"];
  const json events = json::parse(MappedFile(folder / "trace.json").text())["traceEvents"];
  EXPECT_EQ(std::ranges::count(events, "X", [](const json& each) { return each["ph"]; }),
            7 * launches);
  EXPECT_THAT(bench.err, HasSubstr("matmul 64 x 784 x 256"));
}

// Else a model that is widened or trained would count twice, and no plan would hold.
TEST_F(Planning, AMappedTensorLeavesMemoryOnceItIsDropped) {
  constexpr int64_t kElements = 8 << 20;
  save_safetensors(folder / "two", {{{"first", ones({kElements})}, {"second", ones({8})}}});
  TensorFile file = load_safetensors(folder / "two");
  const Tensor kept = file.tensors.at("second");
  EXPECT_EQ(sum(file.tensors.at("first")).item(), kElements);
  const int64_t before = resident_bytes();
  file = {};
  EXPECT_LT(resident_bytes(), before - 2 * kElements);
  EXPECT_EQ(sum(kept).item(), 8);
}

TEST_F(Planning, ARunSaysWhereItsEnergyComesFrom) {
  const json result = json::parse(succeed("train mlp --data data --epochs 1 --device cpu --json"));
  EXPECT_EQ(result["energy_source"], processor_energy() ? "rapl" : "estimate");
}

TEST_F(Planning, CountsEachPackageOnceAcrossAWrap) {
  EXPECT_FALSE(processor_energy(folder / "zones"));
  for (const std::string zone :
       {"intel-rapl:0", "intel-rapl:0:0", "intel-rapl-mmio:0", "intel-rapl:1"}) {
    put("zones/" + zone + "/name", zone.ends_with(":0:0") ? "core\n" : "package-0\n");
    put("zones/" + zone + "/max_energy_range_uj", "10000000\n");
    put("zones/" + zone + "/energy_uj", "8000000\n");
  }
  const EnergyCounter joules = processor_energy(folder / "zones");
  for (const std::string zone : {"intel-rapl:0", "intel-rapl:0:0", "intel-rapl-mmio:0"}) {
    put("zones/" + zone + "/energy_uj", "9000000\n");
  }
  put("zones/intel-rapl:1/energy_uj", "1000000\n");
  EXPECT_DOUBLE_EQ(joules(), 4);
}

}  // namespace
}  // namespace impel::test
