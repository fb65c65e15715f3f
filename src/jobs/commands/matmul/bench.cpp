#include <algorithm>
#include <set>

#include "backends/gpu/device.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/format.h"
#include "base/machine.h"
#include "jobs/choice/forecast.h"
#include "jobs/commands/matmul/products.h"
#include "jobs/placement.h"
#include "tensor/devices.h"

namespace impel {
namespace {

using Status = ProductTiming::Status;

constexpr double kMostSeconds = 60;
constexpr double kSecondsWorthANote = 3;

struct Contender {
  CompileOptions options;
  Unit unit;
  DeviceRates rates;
};

std::vector<Contender> contenders_for(const MatmulBenchJob& job) {
  const auto contender = [](const Execution& named) {
    const CompileOptions options = resolve(named);
    return Contender{options, unit_of(options.device.value())};
  };
  if (!detail::is_automatic(job.execution.device)) return {contender(job.execution)};
  std::vector<Contender> all;
  for (const DeviceInfo& info : list_devices()) {
    if (!info.problem.empty()) continue;
    Precision best{};
    try {
      best = best_precision(Device::parse(info.name));
    } catch (const Error& error) {
      if (job.on_notice) job.on_notice(error.what());
      continue;
    }
    Execution named = job.execution;
    named.device = info.name;
    // A device with no tf32 is still there to be compared with.
    if (named.precision == "tf32" && !detail::has_hardware_for(best, Precision::Tf32)) {
      named.precision = "fp32";
    }
    all.push_back(contender(named));
  }
  return all;
}

ProductTiming failed(const ProductTiming& timing, const RunError& error) {
  return {.status = Status::Failed, .problem = error.what(), .needed_bytes = timing.needed_bytes};
}

std::string format_amount(double bytes) {
  return bytes < 0x1p62
             ? fmt::format("{0} ({1:.0f} bytes)", format_bytes(static_cast<int64_t>(bytes)), bytes)
             : fmt::format("{:.1e} bytes", bytes);
}

// The host holds the operands and the result too. A tenth of each memory is left for other things.
ProductTiming check_room(const Problem& problem, const Contender& contender) {
  const Unit& unit = contender.unit;
  const Device device = contender.options.device.value();
  const double tensor = problem.tensor_bytes(contender.options.precision);
  const bool held_twice = device.is_gpu() && unit.is_cpu;
  int64_t room = std::min(unit.memory_bytes, usable_memory() / (held_twice ? 2 : 1)) / 10 * 9;
  if (device.is_gpu()) {
    room = 3 * std::min(room / 3, detail::gpu_of(device).facts().largest_block);
  }
  if (3 * tensor <= static_cast<double>(room)) return {.needed_bytes = 3 * tensor};
  return {.status = Status::Refused,
          .problem = fmt::format("needs {}, and {} has room for {}", format_amount(3 * tensor),
                                 unit.name, format_bytes(room)),
          .needed_bytes = 3 * tensor};
}

class Bench {
 public:
  explicit Bench(const MatmulBenchJob& job) : job_(job), contenders_(contenders_for(job)) {}

  [[nodiscard]] MatmulBenchReport run();

 private:
  void note(const std::string& line) const {
    if (job_.on_notice) job_.on_notice(line);
  }
  [[nodiscard]] std::vector<ProductCase> lay_out() const;
  void refuse_early(const std::vector<ProductCase>& cases) const;
  void find_rates(std::vector<ProductCase>& cases);
  [[nodiscard]] std::string predict(ProductCase& each, bool transfers) const;
  void measure(const Problem& problem, const Contender& contender, ProductTiming& timing) const;

  const MatmulBenchJob& job_;
  std::vector<Contender> contenders_;
};

std::vector<ProductCase> Bench::lay_out() const {
  std::set<int64_t> sizes(job_.sizes.begin(), job_.sizes.end());
  if (sizes.empty()) sizes = {10, 100, 1'000, 10'000};
  if (*sizes.begin() < 1) fail("a size must be at least 1, not {}", *sizes.begin());
  std::vector<ProductCase> cases;
  for (const Product product : kProducts) {
    if (!job_.products.empty() && std::ranges::count(job_.products, product) == 0) continue;
    for (const int64_t size : sizes) {
      const Problem problem{product, size};
      ProductCase& each = cases.emplace_back(ProductCase{product, size, problem.flops()});
      for (const Contender& contender : contenders_) {
        each.timings.push_back(check_room(problem, contender));
      }
    }
  }
  return cases;
}

void Bench::refuse_early(const std::vector<ProductCase>& cases) const {
  const auto is_refused = [](const ProductTiming& timing) {
    return timing.status == Status::Refused;
  };
  const auto refusal = [](const ProductCase& each, const ProductTiming& timing) {
    return Problem{each.product, each.size}.name() + " " + timing.problem;
  };
  // The first needs the least.
  if (std::ranges::all_of(cases.front().timings, is_refused)) {
    fail("no size fits: {}", refusal(cases.front(), cases.front().timings.front()));
  }
  for (const ProductCase& each : cases) {
    const auto refused = std::ranges::find_if(each.timings, is_refused);
    if (refused != each.timings.end()) note("refused: " + refusal(each, *refused));
  }
}

// Fills in the predictions, and gives the pick.
std::string Bench::predict(ProductCase& each, bool transfers) const {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < contenders_.size(); ++i) {
    const auto& [options, unit, rates] = contenders_[i];
    ProductTiming& timing = each.timings[i];
    if (timing.status != Status::Measured) continue;
    // The CPU's results are the host's anyway.
    const Workload work = Problem{each.product, each.size}.workload(options.precision, transfers,
                                                                    transfers || unit.is_host());
    Candidate candidate{unit, rates, work, options.precision, true};
    candidate.rates.compile_seconds = 0;
    (transfers ? timing.predicted_with_transfer : timing.predicted) = forecast(candidate).seconds();
    if (obstacle_to(candidate).empty()) candidates.push_back(std::move(candidate));
  }
  return candidates.empty() ? "" : fastest_of(candidates).device;
}

void Bench::measure(const Problem& problem, const Contender& contender,
                    ProductTiming& timing) const {
  if (timing.status != Status::Measured) return;
  const Unit& unit = contender.unit;
  // The first call, and at least one of each kind that is timed.
  const double seconds =
      2 * timing.predicted_with_transfer + (unit.is_host() ? 0 : timing.predicted);
  const bool asked_for =
      !job_.sizes.empty() && (!unit.is_cpu_in_disguise() || contenders_.size() == 1);
  if (seconds > kMostSeconds && !asked_for) {
    timing.status = Status::Skipped;
    timing.problem = fmt::format("would take about {}, at {} a call", format_seconds(seconds),
                                 format_seconds(timing.predicted));
    return;
  }
  if (seconds > kSecondsWorthANote) {
    note(fmt::format("timing {} on {}, for about {}", problem.name(), unit.name,
                     format_seconds(seconds)));
  }
  try {
    problem.measure(contender.options, timing);
  } catch (const RunError& error) {
    // Others may hold the memory that was counted on, which is no reason to lose the other sizes.
    timing = failed(timing, error);
  }
}

void Bench::find_rates(std::vector<ProductCase>& cases) {
  for (size_t i = 0; i < contenders_.size(); ++i) {
    try {
      contenders_[i].rates = rates_of(contenders_[i].options.device.value());
    } catch (const RunError& error) {
      for (ProductCase& each : cases) each.timings[i] = failed(each.timings[i], error);
    }
  }
}

void require_a_result(const std::vector<ProductCase>& cases) {
  std::string failure;
  for (const ProductCase& each : cases) {
    for (const ProductTiming& timing : each.timings) {
      if (timing.status == Status::Measured) return;
      if (timing.status == Status::Failed) failure = timing.problem;
    }
  }
  if (!failure.empty()) throw RunError(failure);
}

MatmulBenchReport Bench::run() {
  MatmulBenchReport report{.cases = lay_out()};
  refuse_early(report.cases);
  find_rates(report.cases);
  for (ProductCase& each : report.cases) {
    each.pick = predict(each, false);
    each.pick_with_transfer = predict(each, true);
    for (size_t i = 0; i < contenders_.size(); ++i) {
      measure({each.product, each.size}, contenders_[i], each.timings[i]);
    }
  }
  require_a_result(report.cases);
  for (const Contender& contender : contenders_) {
    const Device device = contender.options.device.value();
    report.devices.push_back({describe(device), contender.options.precision, fallbacks(device)});
  }
  report.crossovers = find_crossovers(report);
  return report;
}

}  // namespace

MatmulBenchReport run_matmul_bench(const MatmulBenchJob& job) {
  // Opened first, so that a wrong path does not cost the whole run.
  std::optional<AtomicFile> chart;
  if (is_folder(job.chart)) fail("{}: is a folder, and the chart needs a file", job.chart.string());
  if (!job.chart.empty()) chart.emplace(job.chart);
  MatmulBenchReport report = Bench(job).run();
  if (chart) {
    chart->write(chart_of(report));
    chart->commit();
  }
  return report;
}

}  // namespace impel
