// Each round runs its trials from the start, three times as long as the last did, and keeps the
// best third. A short run has a whole schedule of its own, so it is judged once its rate has come
// down.
#include "impel/commands/sweep.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "jobs/commands/course.h"
#include "jobs/commands/new_folder.h"
#include "jobs/commands/sweep/draws.h"
#include "jobs/commands/sweep/state.h"
#include "jobs/running.h"

namespace impel {
namespace {

constexpr int64_t kCut = 3;

// So many that the last has at least three trials.
int64_t rounds_for(int64_t trials) {
  int64_t rounds = 1;
  for (; trials >= kCut * kCut; trials /= kCut) ++rounds;
  return rounds;
}

bool holds_no_file(const Path& folder) {
  return is_folder(folder) && std::ranges::all_of(list_folder(folder), holds_no_file);
}

// A loss by the token is of another thing when the tokens are others.
void check_comparable(const std::vector<SweepAxis>& axes, const std::string& monitor) {
  if (monitor != "loss" && monitor != "perplexity") return;
  for (const SweepAxis& axis : axes) {
    if (axis.name == "vocabulary" || axis.name == "tokenizer" || axis.name == "max-length") {
      fail("--vary: --{} changes what the {} is taken over, so trials could not be compared",
           axis.name, monitor);
    }
  }
}

class Sweeper {
 public:
  Sweeper(const SweepJob& job, Path folder)
      : job_(job), folder_(std::move(folder)), lock_(folder_) {
    state_.definition = sweep::definition_of(job);
    const bool has_state = is_file(folder_ / sweep::kStateName);
    if (has_state && !job.resume)
      fail("{}: already holds a sweep. Choose another folder, or pass --resume.", folder_.string());
    if (has_state) {
      const std::string definition = std::exchange(state_, sweep::load_state(folder_)).definition;
      if (definition != state_.definition) {
        fail("cannot resume {}: it was started with other arguments, which are in its {}",
             folder_.string(), sweep::kStateName);
      }
      return;
    }
    for (const Path& entry : list_folder(folder_)) {
      // A job that was refused may have left its own empty folder.
      if (is_unfinished(entry) || (entry.filename() == "trials" && holds_no_file(entry))) continue;
      fail("{}: holds other files, such as {}. Choose another folder.", folder_.string(),
           entry.filename().string());
    }
    state_.trials.emplace_back();
  }

  SweepReport run() {
    if (job_.on_start) job_.on_start(folder_);
    const bool is_finished = run_given() && run_rounds();
    tidy();
    SweepReport report{is_finished, rounds(), state_.monitor, state_.ranking(), folder_ / "best"};
    if (is_finished && !is_complete(report.trials[0])) {
      fail<RunError>("no run of full length succeeded. {} has each one's failure.",
                     (folder_ / "trials.csv").string());
    }
    return report;
  }

 private:
  [[nodiscard]] int64_t rounds() const { return rounds_for(std::ssize(state_.trials) - 1); }
  [[nodiscard]] bool is_complete(const SweepTrial& trial) const {
    return trial.state == SweepTrial::State::Scored && trial.round == rounds();
  }
  [[nodiscard]] Path folder_for(int64_t number, int64_t round) const {
    return folder_ / "trials" / (number == 0 ? "0" : fmt::format("{}-{}", number, round));
  }

  // It sets the bar, shows any mistake in the job at once, and tells what to search around.
  bool run_given() {
    if (state_.trials.size() > 1) return true;
    TrainJob job = job_.job_for({});
    std::vector<SweepAxis> axes = job_.axes;
    double rate = 0;
    job.on_setup = [&](const TrainSetup& setup) { rate = setup.learning_rate; };
    job.options.on_start = [&](const TrainPlan& plan) {
      check_comparable(axes, plan.monitor);
      state_.monitor = plan.monitor;
      state_.higher_is_better = plan.higher_is_better;
      if (axes.empty()) axes = sweep::usual_axes(rate, plan.batch_size);
      sweep::save_state(state_, folder_);
    };
    SweepTrial given;
    if (!attempt([&] { return job; }, 1, given)) return false;
    for (TrialSettings& settings : sweep::draw(axes, job_.trials, job_.seed)) {
      state_.trials.push_back({std::ssize(state_.trials), std::move(settings)});
    }
    given.round = rounds();
    record(given);
    return true;
  }

  bool run_rounds() {
    for (int64_t round = 1; round <= rounds(); ++round) {
      for (SweepTrial trial : entrants(round)) {
        const auto make_job = [&] {
          TrainJob job = job_.job_for(trial.settings);
          job.report = job.report && round == rounds();
          job.on_notice = nullptr;
          return job;
        };
        trial.round = round;
        if (!attempt(make_job, std::pow(kCut, round - rounds()), trial)) return false;
        record(trial);
      }
    }
    return true;
  }

  // Those that have yet to run in it.
  [[nodiscard]] std::vector<SweepTrial> entrants(int64_t round) const {
    int64_t places = std::ssize(state_.trials) - 1;
    for (int64_t i = 1; i < round; ++i) places = ceil_div(places, kCut);
    std::vector<SweepTrial> waiting;
    for (const SweepTrial& trial : state_.ranking()) {
      if (trial.number == 0) continue;
      if (trial.round >= round) --places;
      if (trial.round == round - 1 && (round == 1 || trial.state == SweepTrial::State::Scored))
        waiting.push_back(trial);
    }
    waiting.resize(std::clamp<int64_t>(places, 0, std::ssize(waiting)));
    return waiting;
  }

  // False if it is cancelled.
  bool attempt(const std::function<TrainJob()>& make_job, double share, SweepTrial& trial) const {
    if (job_.cancelled && job_.cancelled()) return false;
    trial.scores.clear();
    trial.steps = 0;
    const Clock::time_point start = Clock::now();
    try {
      TrainJob job = make_job();
      job.options.checkpoint.folder = folder_for(trial.number, trial.round);
      job.options.checkpoint.resume = true;
      job.options.cancelled = job_.cancelled;
      const TrainResult result = run_share_of(job, share).result;
      if (result.ending == Ending::Cancelled) return false;
      trial.state = SweepTrial::State::Scored;
      trial.steps = result.steps;
      trial.scores = result.validation.value().metrics;
      trial.scores["loss"] = result.validation.value().loss;
    } catch (const Cancelled&) {
      return false;
    } catch (const Diverged& error) {
      trial.state = SweepTrial::State::Diverged;
      trial.failure = error.what();
    } catch (const Error& error) {
      if (trial.number == 0) throw;
      trial.state = SweepTrial::State::Failed;
      trial.failure = error.what();
    }
    trial.seconds += seconds_since(start);
    return true;
  }

  void record(const SweepTrial& trial) {
    state_.trials[trial.number] = trial;
    sweep::save_state(state_, folder_);
    tidy();
    if (job_.on_trial) job_.on_trial(trial, rounds());
  }

  // Keeps the best model so far, and no other that has been scored. After a kill it does the rest.
  void tidy() const try {
    namespace fs = std::filesystem;
    if (state_.trials.size() == 1) return;
    const SweepTrial best = state_.ranking()[0];
    if (const Path own = folder_for(best.number, best.round); is_complete(best) && is_folder(own)) {
      fs::remove_all(folder_ / "best");
      fs::rename(own, folder_ / "best");
    }
    for (const SweepTrial& trial : state_.trials)
      fs::remove_all(folder_for(trial.number, trial.round));
    std::error_code not_empty;
    fs::remove(folder_ / "trials", not_empty);
  } catch (const std::filesystem::filesystem_error& error) {
    fail<RunError>("{}: {}", error.path1().string(), error.code().message());
  }

  const SweepJob& job_;
  Path folder_;
  FolderLock lock_;
  sweep::State state_;
};

}  // namespace

SweepReport run_sweep(const SweepJob& job) {
  constexpr int64_t kMostTrials = 10'000;
  if (job.trials < 1 || job.trials > kMostTrials)
    fail("--trials must be from 1 to {}, not {}", kMostTrials, job.trials);
  if (job.resume && job.folder.empty())
    fail("--resume needs --out, the folder of the sweep to go on with");
  sweep::check_axes(job.axes);
  std::optional<NewFolder> new_folder;
  const Path folder = job.folder.empty() ? new_folder.emplace("sweep").path() : job.folder;
  create_folder(folder);
  return Sweeper(job, folder).run();
}

}  // namespace impel
