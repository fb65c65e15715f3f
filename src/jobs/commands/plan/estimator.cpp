#include "jobs/commands/plan/estimator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "jobs/choice/measure.h"
#include "jobs/run_plan.h"

namespace impel::planning {
namespace {

// Of the rated power, by `Limit`.
constexpr std::array kLoad{0.95, 0.75, 0.35, 0.25, 0.35};
constexpr double kJoulesPerKwh = 3.6e6;

double real(int64_t number) { return static_cast<double>(number); }

Thrift thrift_of(const Estimate& estimate) {
  return {estimate.micro_batch_size, estimate.recompute};
}

}  // namespace

Estimator::Estimator(const PlanJob& job, Sketch& sketch, const Rig& rig, const Spread& spread,
                     int64_t batch_size)
    : job_(job),
      sketch_(sketch),
      rig_(rig),
      slices_(spread.tensor_parallel),
      replicas_(spread.replicas),
      batch_size_(batch_size),
      samples_(ceil_div(batch_size, replicas_)),
      capacity_(std::min(rig.capacity_bytes, job.work.options.memory.value_or(INT64_MAX))),
      room_(room_within(capacity_)) {}

const Workload& Estimator::step_of(Sharding sharding, const Thrift& thrift, bool usual) const {
  return sketch_.step(rig_.compiling, spread(sharding), samples_, thrift, usual);
}

MemoryPlan Estimator::memory(Sharding sharding, const Workload& step) const {
  const Holdings& held = sketch_.holdings(spread(sharding));
  MemoryPlan memory{.weights = held.weights + held.best,
                    .optimizer = held.optimizer,
                    .runtime = rig_.runtime_bytes + held.prefetch};
  if (replicas_ * slices_ > 1) memory.runtime += rig_.link_bytes;
  if (step.programs.empty()) return memory;

  const ProgramInfo& pass = step.programs.front().program;
  const ProgramInfo& last = step.programs.back().program;
  const ProgramInfo& largest = last.arena_bytes > pass.arena_bytes ? last : pass;
  const bool accumulates = step.programs.size() > 1;
  const int64_t sums = accumulates ? held.sums : 0;
  // Besides these, a program may have a decoder's cache, or lack weights that it never reads.
  const int64_t others =
      std::max(pass.variable_bytes, last.variable_bytes) - sums - held.weights - held.optimizer;
  if (!accumulates) memory.weights += std::min<int64_t>(others, 0);
  memory.gradients = sums + largest.gradient_bytes;
  memory.activations = largest.peak_live_bytes - largest.gradient_bytes - largest.workspace_bytes +
                       pass.argument_bytes + std::max<int64_t>(others, 0);
  memory.workspace = largest.arena_bytes - largest.peak_live_bytes + largest.workspace_bytes;
  if (rig_.is_host) memory.workspace += std::max<int64_t>(held.gathering - largest.arena_bytes, 0);
  return memory;
}

std::vector<PlannedLaunch> Estimator::timed(const ProgramInfo& program) const {
  std::vector<PlannedLaunch> launches;
  launches.reserve(program.costs.size());
  for (const LaunchCost& cost : program.costs) {
    launches.push_back({cost, communicates(cost) ? 0 : rig_.time(cost).seconds});
  }
  time_collectives(rig_.links, {replicas_, slices_}, launches);
  return launches;
}

void Estimator::add_time(const Workload& step, Estimate& estimate) const {
  const ProgramRuns& pass = step.programs.front();
  const auto seconds = [&](Limit limit) -> double& {
    return estimate.seconds_by_limit.at(static_cast<size_t>(limit));
  };
  const auto total = [&] {
    return std::reduce(estimate.seconds_by_limit.begin(), estimate.seconds_by_limit.end());
  };

  const double passes = real(samples_) / real(estimate.micro_batch_size);

  std::array<double, 3> by_phase{};  // The work of one pass.
  for (const ProgramRuns& each : step.programs) {
    const double runs = &each == &pass ? passes : 1;
    if (rig_.is_host) seconds(Limit::Launches) += runs * rig_.call_seconds;
    for (const auto& [cost, time] : timed(each.program)) {
      const bool is_work = !communicates(cost);
      seconds(is_work ? rig_.time(cost).limit : Limit::Communication) += runs * time;
      if (is_work && &each == &pass) by_phase.at(static_cast<size_t>(cost.phase)) += time;
    }
  }
  const auto [forward, backward, update] = by_phase;
  if (job_.mode == "train") {
    seconds(Limit::Communication) += straggling_seconds(replicas_, passes, forward + backward);
  }

  // The CPU loads with the cores that it computes on. A GPU works meanwhile.
  const double loading =
      real(samples_) * sketch_.feed.core_seconds_per_sample / rig_.loader_threads;
  if (rig_.is_host) {
    seconds(Limit::Input) = loading;
  } else {
    const double calls = passes * rig_.call_seconds;
    const double sending = passes * real(pass.bytes_in) / rig_.upload_bytes_per_second;
    seconds(Limit::Launches) += job_.mode == "decode" ? calls : std::max(calls - total(), 0.0);
    seconds(Limit::Input) = std::max(std::max(loading, sending) - total(), 0.0);
  }

  estimate.step_seconds = total();
  // A card of the catalogue is known only by its maker's figures.
  estimate.step_seconds_low = estimate.step_seconds * (rig_.card ? 0.8 : 0.83);
  estimate.step_seconds_high = estimate.step_seconds * (rig_.card ? 1.6 : 1.24);
  estimate.samples_per_second = real(batch_size_) / estimate.step_seconds;
  const double validation_step = passes * forward + seconds(Limit::Input);
  estimate.total_seconds =
      rig_.startup_seconds + real(sketch_.steps) * estimate.step_seconds +
      real(sketch_.feed.validation_samples) / real(batch_size_) * validation_step;
}

void Estimator::add_cost(Estimate& estimate) const {
  const double busy = rig_.is_host ? estimate.step_seconds
                                   : std::inner_product(kLoad.begin(), kLoad.end(),
                                                        estimate.seconds_by_limit.begin(), 0.0);
  estimate.joules_per_step = real(estimate.ranks) * rig_.watts * busy;
  const double watts = estimate.joules_per_step / estimate.step_seconds;
  estimate.total_joules = watts * estimate.total_seconds;
  const double electricity = watts * 3600 / kJoulesPerKwh * job_.dollars_per_kwh;  // An hour's.
  estimate.dollars_per_hour = electricity;
  if (const std::optional<Card>& card = rig_.card) {
    estimate.dollars_per_hour = real(estimate.ranks) * card->dollars_per_hour;
    if (const double saving = estimate.dollars_per_hour - electricity; saving > 0) {
      estimate.break_even_hours = real(estimate.ranks) * card->dollars / saving;
    }
  }
  estimate.dollars = estimate.dollars_per_hour * estimate.total_seconds / 3600;
  estimate.within_limits = estimate.dollars <= job_.budget.value_or(estimate.dollars) &&
                           estimate.total_seconds <= job_.deadline.value_or(estimate.total_seconds);
}

Estimate Estimator::estimate(Sharding sharding, const Thrift& thrift) const {
  const int64_t micro = thrift.micro_batch_size;
  Estimate estimate{.device = rig_.name,
                    .title = rig_.title,
                    .caveat = rig_.card ? rig_.card->caveat : "",
                    .is_local = !rig_.card,
                    .ranks = replicas_ * slices_,
                    .machines = static_cast<int64_t>(
                        std::ceil(real(replicas_ * slices_) / rig_.links.per_machine)),
                    .precision = rig_.compiling.precision,
                    .sharding = sharding,
                    .tensor_parallel = slices_,
                    .micro_batch_size = micro > 0 ? std::min(micro, samples_) : samples_,
                    .recompute = job_.mode == "train" ? thrift.recompute : Recompute::None,
                    .capacity_bytes = capacity_};
  const Workload& step = step_of(sharding, thrift);
  estimate.splits_statistics =
      step.programs.size() > 1 && step.programs[0].program.keeps_statistics;
  estimate.memory = memory(sharding, step);
  estimate.fits = fits(estimate.memory.total());
  add_time(step_of(sharding, thrift, true), estimate);
  add_cost(estimate);
  return estimate;
}

Thrift Estimator::fitted(Sharding sharding) const {
  const auto attempt = [&](const Thrift& thrift) {
    const Workload& step = step_of(sharding, thrift);
    const MemoryPlan parts = memory(sharding, step);
    return Trial{thrift, parts.total(), nominal_time(step, !rig_.is_host),
                 step.programs.front().program.keeps_statistics,
                 parts.activations + parts.workspace};
  };
  return fit({room_, samples_, job_.work.options.micro_batch_size}, attempt).thrift;
}

Estimate Estimator::best() const {
  if (const auto& cancelled = job_.work.options.cancelled; cancelled && cancelled()) {
    fail<Cancelled>("stopped while planning");
  }
  using enum Sharding;
  std::vector<Sharding> stages{None};
  if (replicas_ > 1 && job_.mode == "train") {
    const std::optional<Sharding> given = job_.work.options.parallel.sharding;
    stages = given ? std::vector{*given} : std::vector{None, Optimizer, Gradients, Weights};
  }
  // If not, no program need be compiled to know that it fails.
  const auto state_fits = [&](Sharding stage) { return fits(memory(stage, {}).total()); };
  const Thrift plain{job_.work.options.micro_batch_size};
  for (const Sharding stage : stages) {
    if (state_fits(stage) && fits(memory(stage, step_of(stage, plain)).total())) {
      return estimate(stage, plain);
    }
  }
  const Sharding most = stages.back();
  return estimate(most, state_fits(most) ? fitted(most) : plain);
}

int64_t Estimator::largest_batch(const Estimate& estimate) const {
  const auto bytes_for = [&](int64_t samples) {
    const Workload& step = sketch_.step(rig_.compiling, spread(estimate.sharding), samples, {});
    return memory(estimate.sharding, step).total();
  };
  return largest_that_fits(room_, memory(estimate.sharding, {}).total(), samples_, bytes_for);
}

std::vector<PlannedLaunch> Estimator::launches(const Estimate& estimate) const {
  return timed(step_of(estimate.sharding, thrift_of(estimate)).programs.front().program);
}

}  // namespace impel::planning
