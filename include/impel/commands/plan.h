// What a job would take, from its compiled step. Link `impel::commands`; docs/plan.md has the
// method.
#pragma once
#include <array>

#include "impel/commands/train.h"

namespace impel {

/// What a part of a step's time waits for.
enum class Limit : uint8_t { Compute, Bandwidth, Launches, Input, Communication };

enum class Ranking : uint8_t { Time, Cost, Energy };

// In lower case, as the command line has them.
[[nodiscard]] std::string_view name_of(Limit limit);
[[nodiscard]] std::string_view name_of(Ranking ranking);

struct PlanJob {
  /// With `data`, the run that `run_train` would make of it. Without, the step that `run_bench`
  /// would time, which takes only the model, its image size and LoRA, and of the options the batch
  /// sizes, the steps, the memory, the execution and the parallelism.
  TrainJob work;
  std::string mode = "train";     ///< As in `BenchJob`.
  std::optional<int64_t> length;  ///< Likewise.
  std::string optimizer;          ///< If given, in place of the one that `work` or the bench has.

  std::string gpu;    ///< A name in the catalogue. If empty, the job runs on this machine.
  int64_t ranks = 1;  ///< In place of the group in `work`'s options. None is started.
  std::filesystem::path catalogue;  ///< More cards, or other figures for the built-in ones.

  bool compare = false;  ///< Whether to fill in `ranking` and `verdict`.
  bool scale = false;    ///< Whether to fill in `scaling`.
  Ranking rank_by = Ranking::Time;
  std::optional<double> budget;    ///< In dollars.
  std::optional<double> deadline;  ///< In seconds.
  double dollars_per_kwh = 0.15;
};

/// Of one rank, in bytes.
struct MemoryPlan {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t activations = 0;  ///< With the batch, a decoder's cache, and gathered weights.
  int64_t workspace = 0;    ///< Kernels' scratch, the arena's gaps, and what saving takes.
  int64_t runtime = 0;      ///< The process and its loader, or a GPU's context and libraries.

  [[nodiscard]] int64_t total() const {
    return weights + gradients + optimizer + activations + workspace + runtime;
  }
};

/// The job on one kind of device. If it does not fit, this is of the way that takes least memory.
struct Estimate {
  std::string device;  ///< As `--device` or `--gpu` takes it.
  std::string title;
  std::string caveat;
  bool is_local = false;
  int64_t ranks = 1;
  int64_t machines = 1;
  Precision precision = Precision::Fp32;
  Sharding sharding = Sharding::None;
  int64_t tensor_parallel = 1;
  int64_t micro_batch_size = 0;  ///< The samples that a rank runs at once.
  Recompute recompute = Recompute::None;
  bool splits_statistics = false;  ///< Whether batch norm then sees only a micro-batch at a time.

  bool fits = false;
  MemoryPlan memory;
  int64_t capacity_bytes = 0;

  double step_seconds = 0;
  double step_seconds_low = 0;
  double step_seconds_high = 0;
  std::array<double, 5> seconds_by_limit{};  ///< Indexed by `Limit`. They add up to the step.
  double samples_per_second = 0;
  double total_seconds = 0;  ///< Of all the steps, with start-up and validation.

  double joules_per_step = 0;  ///< Of all the devices, as are the dollars.
  double total_joules = 0;
  double dollars = 0;  ///< The rent, or on this machine the electricity.
  double dollars_per_hour = 0;
  /// The hours of use after which buying beats renting, if it ever does.
  std::optional<double> break_even_hours;
  bool within_limits = true;  ///< Whether it meets the budget and the deadline.

  [[nodiscard]] Limit limit() const;
};

struct PlannedLaunch {
  LaunchCost cost;
  double seconds = 0;  ///< For a collective or a wait, only what it delays the other work by.
};

struct PlanReport {
  std::string model;
  std::string mode;
  std::string optimizer;  ///< Empty unless it trains.
  Shape sample;           ///< Of the first input, at its largest.
  int64_t parameters = 0;
  int64_t batch_size = 0;  ///< Over all the ranks.
  int64_t steps = 0;
  int64_t flops = 0;  ///< In one step.

  Estimate estimate;
  /// The most samples that one rank holds at once with no recomputation, or 0 if not even one.
  int64_t largest_batch = 0;
  std::vector<std::string> advice;  ///< What would help, a sentence each.

  std::vector<PlannedLaunch> launches;  ///< Of one pass on one rank, in order.
  double flops_per_second = 0;          ///< The device's limits, which make its roofline.
  double bytes_per_second = 0;

  /// On 1, 2, 4 and more cards, each with the batch that it has in `estimate`. It is empty for a
  /// device of this machine.
  std::vector<Estimate> scaling;

  Ranking rank_by = Ranking::Time;
  /// Best first. Those beyond the limits follow the others, and those that do not fit come last.
  std::vector<Estimate> ranking;
  std::string verdict;  ///< Which to take, and whether the CPU is enough.
};

/// It downloads no weights. The first plan on a machine's own CPU calibrates it, for some seconds.
/// Throws `Cancelled` if the `cancelled` of `work.options` asks for it.
[[nodiscard]] PlanReport run_plan(const PlanJob& job);

/// The report as one HTML page, with its charts, that needs no other file.
[[nodiscard]] std::string plan_page(const PlanReport& report);
void save_plan_page(const PlanReport& report, const std::filesystem::path& file);

}  // namespace impel
