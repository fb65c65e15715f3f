#include "jobs/commands/plan/advice.h"

#include <algorithm>

#include "base/format.h"
#include "jobs/commands/plan/cluster.h"

namespace impel::planning {
namespace {

// Renting a card and setting it up would take as long.
constexpr double kShortJob = 600;

std::string to_fit(const PlanReport& report, const PlanJob& job) {
  const Estimate& plan = report.estimate;
  const MemoryPlan& memory = plan.memory;
  if (memory.total() <= plan.capacity_bytes) {
    return "It is too close: a run leaves 1% and 8 MiB of the memory spare.";
  }
  const int64_t state = memory.weights + memory.optimizer + memory.runtime;
  if (state < plan.capacity_bytes / 2) {
    return job.work.options.micro_batch_size > 1
               ? "Its activations do not fit. Give a smaller --micro-batch-size, or leave it out."
               : "Even the smallest micro-batch does not fit. Use shorter texts or smaller "
                 "pictures.";
  }
  if (plan.ranks > plan.tensor_parallel && report.mode == "train" &&
      plan.sharding != Sharding::Weights) {
    return "Each rank holds too much of the model. Give --shard weights, or leave --shard out.";
  }
  if (memory.optimizer < memory.weights / 2) {
    return fmt::format(
        "Impel holds weights in f32, and they alone take {}. Take a larger card, or more cards "
        "with --ranks{}.",
        format_bytes(memory.weights), report.mode == "train" ? "" : " and --tensor-parallel");
  }
  return fmt::format(
      "The weights, the optimiser and the runtime alone take {} of the {}. Train fewer weights, "
      "with --lora or --freeze, or shard them over more cards with --ranks.",
      format_bytes(state), format_bytes(plan.capacity_bytes));
}

std::string to_speed_up(const PlanReport& report) {
  const Estimate& plan = report.estimate;
  const bool is_narrow = plan.precision == Precision::Bf16 || plan.precision == Precision::Fp16;
  const std::string batch =
      report.largest_batch >= 2 * plan.micro_batch_size
          ? fmt::format(" A larger batch would share that cost: {} fit.", report.largest_batch)
          : "";
  switch (plan.limit()) {
    case Limit::Compute:
      if (plan.is_local && !plan.device.starts_with("cuda"))
        return "Arithmetic limits it, so more cores or a faster device would help.";
      return !is_narrow
                 ? "Arithmetic limits it, so a 16-bit --precision would help, on tensor cores."
                 : "Arithmetic limits it, so only a faster card or more cards would help.";
    case Limit::Bandwidth: {
      double weights = 0;
      for (const auto& [cost, seconds] : report.launches) {
        if (cost.phase == LaunchCost::Phase::Update && !communicates(cost)) weights += seconds;
      }
      const bool reads_weights =
          report.mode != "train" && plan.memory.weights > 4 * plan.memory.activations;
      if (reads_weights && is_narrow) {
        return "Going through the weights limits it. Impel holds them in f32 and narrows them at "
               "each step, so --precision fp32 may be faster." +
               batch;
      }
      if (reads_weights || weights > plan.step_seconds / 4)
        return "Going through the weights limits it." + batch;
      return "Memory traffic limits it, so choose a device by its bandwidth, not its FLOP/s.";
    }
    case Limit::Launches: return "Its kernels are so small that starting them limits it." + batch;
    case Limit::Input:
      return "Loading the data limits it, so more cores or smaller files would help, and a faster "
             "device would not.";
    case Limit::Communication: break;
  }
  return "Communication limits it, so a larger batch, fewer ranks or faster links would help.";
}

std::string name_with_count(const Estimate& plan) {
  return plan.ranks == 1 ? plan.device : fmt::format("{} x {}", plan.ranks, plan.device);
}

}  // namespace

std::vector<std::string> advise(const PlanReport& report, const PlanJob& job) {
  const Estimate& plan = report.estimate;
  if (!plan.fits) return {to_fit(report, job)};
  std::vector<std::string> advice{to_speed_up(report)};
  if (plan.recompute != Recompute::None) {
    advice.emplace_back(
        "It recomputes activations in order to fit, which more memory would spare.");
  }
  if (plan.splits_statistics) {
    advice.push_back(
        fmt::format("Batch norm would see {} samples at a time, which changes the result.",
                    plan.micro_batch_size));
  }
  if (!plan.within_limits) advice.emplace_back("It misses the budget or the deadline.");
  return advice;
}

std::string verdict_on(const PlanReport& report, const PlanJob& job) {
  const Estimate& best = report.ranking.front();
  if (!best.fits) return "It fits on none of these. Try more cards, with --ranks, or --lora.";
  if (!best.within_limits) return "None of these meets the budget and the deadline.";
  constexpr std::array kBest{"fastest", "cheapest", "most frugal"};
  std::string verdict = fmt::format("The {} is {}.", kBest.at(static_cast<size_t>(report.rank_by)),
                                    name_with_count(best));
  const auto cpu = std::ranges::find(report.ranking, "cpu", &Estimate::device);
  if (cpu == report.ranking.end()) return verdict;
  if (!cpu->fits) return verdict + " The job does not fit in this machine's memory.";
  const bool is_enough =
      cpu->within_limits && cpu->total_seconds <= job.deadline.value_or(kShortJob);
  return fmt::format("{} This machine's CPU {} {}.", verdict,
                     is_enough ? "is enough: it takes" : "would take",
                     format_seconds(cpu->total_seconds));
}

}  // namespace impel::planning
