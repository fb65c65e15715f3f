#include "impel/commands/plan.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "jobs/agreement.h"
#include "jobs/choice/forecast.h"
#include "jobs/choice/hardware.h"
#include "jobs/commands/plan/advice.h"
#include "jobs/commands/plan/estimator.h"
#include "jobs/placement.h"

namespace impel {
namespace planning {
namespace {

constexpr int64_t kMostRanks = 1 << 20;
constexpr int64_t kLeastScaledTo = 1024;

Spread spread_of(const PlanJob& job) {
  const Parallelism& parallel = job.work.options.parallel;
  return {job.ranks / parallel.tensor_parallel, parallel.tensor_parallel,
          parallel.sharding.value_or(Sharding::None)};
}

void check_job(const PlanJob& job) {
  if (job.ranks < 1 || job.ranks > kMostRanks) {
    fail("the number of ranks must be from 1 to {}, not {}", kMostRanks, job.ranks);
  }
  if (const int width = job.work.options.parallel.tensor_parallel;
      width < 1 || job.ranks % width != 0) {
    fail("--tensor-parallel must divide the number of ranks, {}, which {} does not", job.ranks,
         width);
  }
  const bool shards = spread_of(job).sharding != Sharding::None;
  if (shards && spread_of(job).replicas == 1) {
    fail("--shard needs several copies of the model to share among; give more --ranks");
  }
  if (!job.gpu.empty() && job.work.options.execution.device != "auto") {
    fail("give either --device, for this machine, or --gpu, for the catalogue");
  }
  if (shards && job.mode != "train") {
    fail("--shard is for training; to split a model otherwise, use --tensor-parallel");
  }
  const auto check = [](std::string_view what, std::optional<double> value, bool may_be_zero) {
    if (!value || (std::isfinite(*value) && (*value > 0 || (may_be_zero && *value == 0)))) return;
    fail("{} must be a positive number, not {}", what, *value);
  };
  check("the budget", job.budget, false);
  check("the deadline", job.deadline, false);
  check("the price of a kWh", job.dollars_per_kwh, true);
  check("the memory", job.work.options.memory, false);
  check("the micro-batch size", job.work.options.micro_batch_size, true);
}

Rig local_rig(const PlanJob& job, Sketch& sketch) {
  const Spread spread = spread_of(job);
  const int64_t samples = ceil_div(sketch.batch_size, spread.replicas);
  const auto step = [&](const CompileOptions& compiling) {
    Workload work = sketch.step(compiling, spread, samples, {job.work.options.micro_batch_size});
    for (ProgramRuns& each : work.programs) each.runs *= sketch.steps;
    return work;
  };
  const ProcessGroup group = absent_neighbours(job.ranks);
  const Placement placement = place(for_rank(job.work.options.execution, group), step);
  // A job's process has its programs too, so they must be there when the rig takes its size.
  std::ignore = step(options_for(placement, {}));
  return rig_of(placement, group);
}

// Each in the precision that was asked for. Those that lack it are left out, but for the CPU.
std::vector<Rig> all_rigs(const PlanJob& job, const std::vector<Card>& cards, const Rig& own) {
  const Execution& execution = job.work.options.execution;
  const auto wanted = [&](Precision best) {
    return execution.precision == "auto" ? best : parse_precision(execution.precision);
  };
  const Device cpu = Device::cpu(execution.threads);
  std::vector<Rig> rigs{own.is_host && job.ranks == 1 ? own : rig_of({cpu, "", Precision::Fp32})};
  if (const auto hardware = local_hardware(cpu); hardware->may_have_gpu()) {
    for (const Unit& gpu : worth_comparing(hardware->survey().gpus)) {
      const Precision precision = wanted(gpu.best_precision);
      if (precision == Precision::Tf32 && gpu.best_precision != Precision::Bf16) continue;
      rigs.push_back(rig_of({Device::parse(gpu.name), "", precision}));
    }
  }
  for (const Card& card : cards) {
    if (card.flops_per_second(wanted(card.best_precision())) == 0) continue;
    rigs.push_back(rig_of(card, execution.precision));
  }
  return rigs;
}

// Only the catalogue has as many devices as are asked for. This machine's run one process each.
std::vector<Estimate> rank(const PlanJob& job, Sketch& sketch, const std::vector<Rig>& rigs) {
  std::vector<Estimate> ranking;
  ranking.reserve(rigs.size());
  for (const Rig& rig : rigs) {
    const Spread spread = rig.card ? spread_of(job) : Spread{};
    ranking.push_back(Estimator(job, sketch, rig, spread, sketch.batch_size).best());
  }
  std::ranges::stable_sort(ranking, {}, [&](const Estimate& each) {
    const std::array figures{each.total_seconds, each.dollars, each.total_joules};
    return std::tuple(!each.fits, !each.within_limits, figures.at(static_cast<size_t>(job.rank_by)),
                      each.dollars);
  });
  return ranking;
}

std::vector<Estimate> scale(const PlanJob& job, Sketch& sketch, const Rig& rig) {
  const auto [replicas, width, sharding] = spread_of(job);
  const int64_t samples = ceil_div(sketch.batch_size, replicas);
  std::vector<Estimate> scaling;
  for (int64_t n = 1; n * width <= std::max(job.ranks, kLeastScaledTo); n *= 2) {
    scaling.push_back(Estimator(job, sketch, rig, {n, width}, n * samples).best());
  }
  return scaling;
}

}  // namespace
}  // namespace planning

std::string_view name_of(Limit limit) {
  constexpr std::array kNames{"compute", "bandwidth", "launches", "input", "communication"};
  return kNames.at(static_cast<size_t>(limit));
}

std::string_view name_of(Ranking ranking) {
  return std::array{"time", "cost", "energy"}.at(static_cast<size_t>(ranking));
}

Limit Estimate::limit() const {
  return static_cast<Limit>(std::ranges::max_element(seconds_by_limit) - seconds_by_limit.begin());
}

PlanReport run_plan(const PlanJob& job) {
  using namespace planning;
  check_job(job);
  const std::vector<Card> cards = read_catalogue(job.catalogue);
  std::optional<Rig> named;
  if (job.gpu.empty()) {
    check_execution(job.work.options.execution);
  } else {
    named = rig_of(find_card(cards, job.gpu), job.work.options.execution.precision);
  }
  Sketch sketch(job);
  if (const int64_t replicas = spread_of(job).replicas; sketch.batch_size < replicas) {
    fail(
        "a batch of {} cannot be shared by {} ranks. --batch-size, which the data limits, is that "
        "of all of them together.",
        sketch.batch_size, replicas);
  }
  const Rig rig = named ? *std::move(named) : local_rig(job, sketch);
  const Estimator estimator(job, sketch, rig, spread_of(job), sketch.batch_size);

  PlanReport report{.model = job.work.model,
                    .mode = job.mode,
                    .optimizer = sketch.optimizer,
                    .sample = sketch.sample_shape(),
                    .parameters = sketch.parameters,
                    .batch_size = sketch.batch_size,
                    .steps = sketch.steps,
                    .flops_per_second = rig.flops_per_second,
                    .bytes_per_second = rig.bytes_per_second,
                    .rank_by = job.rank_by};
  report.estimate = estimator.best();
  report.largest_batch = estimator.largest_batch(report.estimate);
  report.launches = estimator.launches(report.estimate);
  for (const PlannedLaunch& launch : report.launches) report.flops += launch.cost.flops;
  report.flops = report.flops * report.estimate.tensor_parallel / report.estimate.micro_batch_size *
                 report.batch_size;
  report.advice = advise(report, job);
  if (job.scale && rig.card) report.scaling = scale(job, sketch, rig);
  if (job.compare) {
    report.ranking = rank(job, sketch, all_rigs(job, cards, rig));
    report.verdict = verdict_on(report, job);
  }
  return report;
}

void save_plan_page(const PlanReport& report, const std::filesystem::path& file) {
  write_file(file, plan_page(report));
}

}  // namespace impel
