#include "jobs/choice/decide.h"

#include <algorithm>

#include "base/format.h"
#include "impel/error.h"

namespace impel {
namespace {

// No driver starts in much less.
constexpr double kLeastStartup = 0.25;

// Measuring a GPU for the first time takes several seconds, which a shorter job is not made to pay.
constexpr double kWorthMeasuring = 3;

constexpr const char* kNoGpu = "there is no GPU here";

// One core of a slow machine. It tells that a job is tiny without measuring anything.
DeviceRates slow_cpu() {
  return {.flops_per_second = 1e10,
          .products = {{Precision::Fp32, {{{0, 0}, {1e10, 1}}}}},
          .elementwise = {{{0, 0}, {2e9, 1}}},
          .call_seconds = 1e-5,
          .launch_seconds = 1e-5};
}

class Decision {
 public:
  Decision(Hardware& hardware, std::optional<Precision> precision, PlanOn plan)
      : hardware_(hardware), precision_(precision), plan_(plan) {
    const Unit host = hardware.host();
    host_ = {host, slow_cpu(), plan(host, Precision::Fp32), precision.value_or(Precision::Fp32)};
  }

  [[nodiscard]] Verdict make(const std::optional<std::vector<Unit>>& known);

 private:
  [[nodiscard]] bool host_takes_under(double seconds) const {
    return obstacle_to(host_).empty() && forecast(host_).seconds() < seconds;
  }
  [[nodiscard]] DeviceRates rates_of(const Unit& unit) {
    std::optional<DeviceRates> known = hardware_.known_rates(unit);
    return known ? *std::move(known) : hardware_.measure(unit);
  }
  [[nodiscard]] Candidate candidate_for(const Unit& gpu);
  [[nodiscard]] std::optional<Verdict> compare(Survey survey);

  Hardware& hardware_;
  std::optional<Precision> precision_;
  PlanOn plan_;
  Candidate host_;
};

// The CPU's plan serves for a GPU, which so need not be opened. But its memory differs, by 16-bit
// values and by workspaces, so where that could decide the matter the GPU plans for itself.
Candidate Decision::candidate_for(const Unit& gpu) {
  Candidate candidate{gpu, rates_of(gpu), host_.work, precision_.value_or(gpu.best_precision)};
  const int64_t bytes = bytes_of(host_.work);
  if (bytes > gpu.memory_bytes / 2 && bytes / 3 < gpu.memory_bytes) {
    candidate.work = plan_(gpu, candidate.precision);
  }
  candidate.is_open = hardware_.is_open(gpu);
  return candidate;
}

// Nothing, if the winner is not the card that was listed: its libraries may be new.
std::optional<Verdict> Decision::compare(Survey survey) {
  std::vector<Candidate> candidates{host_};
  Unit in_use;
  try {
    for (const Unit& gpu : worth_comparing(survey.gpus)) {
      in_use = gpu;
      candidates.push_back(candidate_for(gpu));
    }
    const std::string& problem = survey.problem;
    if (candidates.size() == 1) return {{host_.unit.name, problem.empty() ? kNoGpu : problem}};
    Verdict verdict = fastest_of(candidates);
    if (!problem.empty()) verdict.reason += "; " + problem;
    if (verdict.device == host_.unit.name) return verdict;
    in_use = *std::ranges::find(survey.gpus, verdict.device, &Unit::name);
    return hardware_.open(in_use) == in_use ? std::optional(verdict) : std::nullopt;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    // Another card of its model may do.
    survey.problem = error.what();
    std::erase(survey.gpus, in_use);
    return compare(std::move(survey));
  }
}

Verdict Decision::make(const std::optional<std::vector<Unit>>& known) {
  const std::string& host = host_.unit.name;
  if (needs_host(host_.work)) return {host, "the model has a host op, which only the CPU can run"};

  const std::vector<Unit> gpus = known ? worth_comparing(*known) : std::vector<Unit>{};
  const auto is_open = [&](const Unit& gpu) { return hardware_.is_open(gpu); };
  if (std::ranges::none_of(gpus, is_open) && host_takes_under(kLeastStartup)) {
    return {host, "the job is too small to repay starting a GPU"};
  }

  host_.rates = rates_of(host_.unit);
  const auto is_measured = [&](const Unit& gpu) { return hardware_.known_rates(gpu).has_value(); };
  if (known && std::ranges::all_of(gpus, is_measured)) {
    if (const std::optional<Verdict> verdict = compare({*known})) return *verdict;
  } else if (host_takes_under(kWorthMeasuring)) {
    return {host, "at about " + format_seconds(forecast(host_).seconds()) +
                      ", the job is too short to repay measuring a GPU"};
  }
  return compare(hardware_.survey()).value_or(Verdict{host, "the GPU changed as it was opened"});
}

}  // namespace

Verdict decide(Hardware& hardware, std::optional<Precision> precision, PlanOn plan) {
  if (!hardware.may_have_gpu()) return {"cpu", kNoGpu};
  const std::optional<std::vector<Unit>> known = hardware.known_gpus();
  if (known && worth_comparing(*known).empty()) return {"cpu", kNoGpu};
  return Decision(hardware, precision, plan).make(known);
}

}  // namespace impel
