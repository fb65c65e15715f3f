#include <fmt/core.h>

#include <ctime>

#include "bench_matmul.h"
#include "commands.h"
#include "download.h"
#include "json.h"
#include "profiling.h"
#include "ranks.h"
#include "running.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel bench mlp
  impel bench cnn --mode infer --batch-size 1 --threads 1 --json
  impel bench gpt2 --mode decode --seq-len 256
  impel bench matmul --chart matmul.svg
  impel bench matmul --sizes 8192 --operations matrix --device cuda --precision bf16)";

Json report_json(const BenchJob& job, const BenchReport& report) {
  Json json{{"model", job.model},
            {"mode", job.mode},
            {"batch_size", report.batch_size},
            {"ranks", job.parallel.group.size()},
            {"steps", report.steps},
            {"step_ms", report.step_ms},
            {"first_step_ms", report.first_step_ms},
            {"compile_ms", report.compile_ms},
            {"flops", report.flops},
            {"launches", report.launches},
            {"replays", report.replays},
            {"planned_bytes", report.planned_bytes},
            {"peak_bytes", report.peak_bytes}};
  json.update(json_of(report.placement));
  return json;
}

void print(const BenchJob& job, const BenchReport& report) {
  const double per_second = 1e3 / report.step_ms;
  print_result(fmt::format("{}, {}, batch {} on {}", printable(job.model), job.mode,
                           report.batch_size, summarize(report.placement)));
  if (!report.placement.reason.empty())
    print_result("device      " + printable(report.placement.reason));
  const std::string ranks = describe_ranks(job.parallel.group.size(), job.parallel.tensor_parallel,
                                           job.parallel.sharding.value_or(Sharding::None));
  if (!ranks.empty()) print_result("ranks       " + ranks);
  print_result(fmt::format("step        {:.3f} ms, the median of {}; {} launches{}", report.step_ms,
                           report.steps, report.launches,
                           report.replays ? ", replayed as one graph" : ""));
  print_result(fmt::format("rate        {:.0f} samples/s, {:.1f} GFLOP/s",
                           static_cast<double>(report.batch_size) * per_second,
                           static_cast<double>(report.flops) * per_second / 1e9));
  print_result(fmt::format("first step  {:.0f} ms after launch, of which {:.0f} to compile",
                           report.first_step_ms, report.compile_ms));
  print_result(fmt::format("memory      {} planned, {} at the peak",
                           format_bytes(report.planned_bytes), format_bytes(report.peak_bytes)));
}

void bench_model(BenchJob job, bool json, const Profiling& profiling) {
  // So far the process has been busy on one thread, loading itself, so its CPU time is its age.
  const std::chrono::duration<double> age(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  job.launched =
      std::chrono::steady_clock::now() - std::chrono::duration_cast<std::chrono::nanoseconds>(age);
  const BenchReport report = run_bench(job);
  if (json) {
    print_json(report_json(job, report));
  } else {
    print(job, report);
  }
  note_fallbacks(fallbacks(report.placement.device));
  profiling.finish(report.placement);
}

void refuse(const Arguments& arguments, std::initializer_list<const char*> options,
            const char* owner) {
  for (const char* option : options) {
    if (arguments.given(option)) throw Error(fmt::format("{} is only for {}", option, owner));
  }
}

int run(Arguments& arguments) {
  BenchJob job{.hub = hub_options(ModelFiles::All)};
  MatmulBenchJob matmul;
  bool json = false;
  arguments.text("MODEL", "", job.model, fmt::format("{}; or matmul", kAnyModel)).required();
  arguments.heading("For a model");
  arguments.text("--mode", "NAME", job.mode, "train (default), infer or decode");
  arguments.number("--batch-size", "N", job.batch_size,
                   "Over all ranks. Default, for each: 64 images, 4 texts, or 1 to decode");
  arguments.number("--seq-len", "TOKENS", job.length, "Default: 128");
  arguments.number("--image-size", "N", job.image_size, "Default: 28, or the trained model's own");
  arguments.number("--steps", "N", job.steps, "How many to time. Default: a second's worth");
  arguments.number("--seed", "N", job.seed, "Of the weights and the data. Default: 0");
  add_quantize(arguments, job.quantize);
  Ranks ranks(arguments, job.parallel, true);
  Profiling profiling(arguments, job.execution);
  arguments.heading("For matmul, which runs on every device unless one is named");
  arguments.add_each("--sizes", "N,N,...",
                     "Default: 10,100,1000,10000, less what would take minutes",
                     [&](const std::string& size) {
                       matmul.sizes.push_back(parse_number<int64_t>("--sizes", size));
                     });
  arguments.add_each(
      "--operations", "NAME,...", "Default: elementwise,matrix,batched",
      [&](const std::string& name) { matmul.products.push_back(parse_product(name)); });
  arguments.text("--chart", "FILE", matmul.chart, "Draw the times as an SVG picture");
  add_common_options(arguments, job.execution, json);
  if (!arguments.parse()) return 0;

  if (job.model == "matmul") {
    refuse(arguments,
           {"--mode", "--batch-size", "--seq-len", "--image-size", "--steps", "--seed", "--profile",
            "--quantize", "--gpus", "--ranks", "--tensor-parallel", "--timeout", "--shard",
            "--bf16-gradients", "--local-batch-norm"},
           "a model");
    if (ProcessGroup::world().size() > 1)
      throw Error("'impel bench matmul' is a job for one process");
    matmul.execution = job.execution;
    bench_matmul(matmul, json);
  } else {
    refuse(arguments, {"--sizes", "--operations", "--chart"}, "'impel bench matmul'");
    if (const auto status = ranks.launch(job.execution)) return *status;
    bench_model(job, json, profiling);
  }
  return 0;
}

}  // namespace

const Command kBench{"bench", "Time a model's step, or products on every device", kExamples, run,
                     true};

}  // namespace impel::cli
