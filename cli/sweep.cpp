#include "impel/commands/sweep.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "commands.h"
#include "json.h"
#include "running.h"
#include "signals.h"
#include "training_flags.h"
#include "words.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel sweep mlp --data housing.csv --target median_house_value --out runs/sweep
  impel sweep cnn --data digits/ --vary lr=1e-4:1e-1 --vary optimizer=adamw,lamb --trials 81
  impel sweep timm/resnet18.a1_in1k --data photos/ --vary freeze=true,false --vary 'augment=none;crop,flip'

It takes train's flags, and varies any of them. A range LOW:HIGH is drawn by its logarithm if it
spans a factor of ten; add :log or :linear to say which. Choices that hold commas are set apart by
semicolons. After Ctrl-C or a kill, the same command with --resume goes on.)";

Words split_at(const std::string& text, char separator) {
  Words parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

// Makes trials' jobs, by parsing their command lines as train would.
class Jobs {
 public:
  explicit Jobs(const Arguments& arguments)
      : arguments_(arguments),
        words_(without(arguments.words(), {"--resume", "--json"},
                       {"--out", "--vary", "--trials", "--sweep-seed"})) {
    words_[0] = "train";
  }

  [[nodiscard]] const Words& words() const { return words_; }

  [[nodiscard]] Words words_for(const TrialSettings& settings) const {
    Words words = words_;
    for (const auto& [name, value] : settings) {
      const std::string flag = "--" + name;
      const bool is_switch = arguments_.takes_a_value(flag) == false;
      words = is_switch ? without(words, {flag}, {}) : without(words, {}, {flag});
      if (is_switch && value != "true" && value != "false") {
        throw Error(
            fmt::format("--vary {}: its choices are true and false, not '{}'", name, value));
      }
      if (!is_switch || value == "true") words.push_back(flag);
      if (!is_switch) words.push_back(value);
    }
    return words;
  }

  [[nodiscard]] TrainJob parse(const TrialSettings& settings, bool settles = true) const {
    const Words words = words_for(settings);
    std::vector<const char*> line{"impel"};
    for (const std::string& word : words) line.push_back(word.c_str());
    Arguments arguments(static_cast<int>(line.size()), line.data());
    TrainingFlags flags(arguments);
    bool json = false;
    add_common_options(arguments, flags.job.options.execution, json);
    std::ignore = arguments.parse();
    if (settles) flags.settle();
    flags.job.command = "impel " + shell_line(words);
    return flags.job;
  }

  [[nodiscard]] SweepAxis axis_for(const std::string& text) const {
    const size_t start = text.find_first_not_of('-');
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals <= start || equals + 1 == text.size()) {
      throw Error(fmt::format("--vary: '{}' is neither FLAG=LOW:HIGH nor FLAG=A,B,C", text));
    }
    SweepAxis axis{text.substr(start, equals - start)};
    check_variable(axis.name);
    const std::string values = text.substr(equals + 1);
    if (values.find(':') == std::string::npos || axis.name == "prefix" || axis.name == "device") {
      axis.choices = split_at(values, values.find(';') == std::string::npos ? ',' : ';');
      for (const std::string& choice : axis.choices)
        std::ignore = parse({{axis.name, choice}}, false);
      return axis;
    }
    const Words range = split_at(values, ':');
    if (range.size() > 3 || (range.size() == 3 && range[2] != "log" && range[2] != "linear")) {
      throw Error(fmt::format("--vary {}: a range is LOW:HIGH, and then perhaps :log or :linear",
                              axis.name));
    }
    for (const std::string& end : {range[0], range[1]})
      std::ignore = parse({{axis.name, end}}, false);
    axis.low = parse_number<double>("--vary", range[0]);
    axis.high = parse_number<double>("--vary", range[1]);
    axis.is_logarithmic =
        range.size() == 3 ? range[2] == "log" : axis.low > 0 && axis.high >= 10 * axis.low;
    axis.is_whole = !takes_fractions(axis.name);
    return axis;
  }

 private:
  void check_variable(const std::string& name) const {
    // With another of these, the scores would not be of the same thing.
    constexpr std::array kFixed{"data",   "val",  "seed",   "monitor",
                                "target", "task", "labels", "classes"};
    constexpr std::array kOwn{"out", "resume", "json", "help", "vary", "trials", "sweep-seed"};
    if (!arguments_.takes_a_value("--" + name).has_value() || std::ranges::count(kOwn, name) > 0) {
      throw Error(fmt::format("--vary: there is no training flag --{}", name));
    }
    if (std::ranges::count(kFixed, name) > 0) {
      throw Error(fmt::format(
          "--vary: --{} decides what is scored, so all trials must have the same", name));
    }
  }

  [[nodiscard]] bool takes_fractions(const std::string& name) const try {
    std::ignore = parse({{name, "0.5"}}, false);
    return true;
  } catch (const Error&) {
    return false;
  }

  const Arguments& arguments_;
  Words words_;
};

std::string settings_text(const SweepTrial& trial) {
  Words parts;
  for (const auto& [name, value] : trial.settings)
    parts.push_back(fmt::format("{}={}", name, value));
  return parts.empty() ? "as given" : printable(fmt::format("{}", fmt::join(parts, " ")));
}

std::string outcome_text(const SweepTrial& trial) {
  if (trial.state != SweepTrial::State::Scored) return printable(trial.failure);
  Evaluation evaluation{.loss = trial.scores.at("loss"), .metrics = trial.scores};
  evaluation.metrics.erase("loss");
  return "val " + summarize(evaluation);
}

void print(const SweepReport& report, const Jobs& jobs, bool json) {
  const SweepTrial& best = report.trials[0];
  const std::string command = "impel " + shell_line(jobs.words_for(best.settings));
  if (json) {
    Json trials = Json::array();
    for (const SweepTrial& trial : report.trials) {
      trials.push_back({{"trial", trial.number},
                        {"state", name_of(trial.state)},
                        {"round", trial.round},
                        {"steps", trial.steps},
                        {"seconds", trial.seconds},
                        {"settings", trial.settings},
                        {"val", trial.scores},
                        {"failure", trial.failure.empty() ? Json() : Json(trial.failure)}});
    }
    return print_json({{"best", report.best.string()},
                       {"command", command},
                       {"monitor", report.monitor},
                       {"rounds", report.rounds},
                       {"trials", trials}});
  }
  for (const SweepTrial& trial : report.trials) {
    if (trial.round < report.rounds || trial.state != SweepTrial::State::Scored) break;
    print_result(
        fmt::format("trial {:<3} {}  {}", trial.number, outcome_text(trial), settings_text(trial)));
  }
  print_result(fmt::format("{}: trial {}, the best by {}. To repeat it: {}",
                           printable(report.best.string()), best.number, report.monitor,
                           printable(command)));
}

int run(Arguments& arguments) {
  SweepJob job;
  Words varied;
  bool json = false;
  arguments.heading("The sweep");
  arguments.repeated("--vary", "FLAG=VALUES", varied,
                     "LOW:HIGH, or A,B,C. It may be given several times. Default: lr, weight-decay "
                     "and batch-size");
  arguments.number("--trials", "N", job.trials, "The settings to draw. Default: 27");
  arguments.number("--sweep-seed", "N", job.seed, "Of the draws. Default: 0");
  arguments.text("--out", "DIR", job.folder, "Default: a new folder, runs/sweep-N");
  arguments.flag("--resume", job.resume, "Go on with the sweep in --out");
  TrainingFlags flags(arguments);
  add_common_options(arguments, flags.job.options.execution, json);
  if (!arguments.parse()) return 0;

  const Jobs jobs(arguments);
  for (const std::string& text : varied) job.axes.push_back(jobs.axis_for(text));
  job.arguments = jobs.words();
  catch_stop_signals();
  job.cancelled = [] { return stop_signal() != 0; };
  job.job_for = [&](const TrialSettings& settings) {
    TrainJob trial = jobs.parse(settings);
    trial.hub.cancelled = job.cancelled;
    return trial;
  };
  std::string folder;
  job.on_start = [&](const std::filesystem::path& path) {
    print_note("out     " + (folder = path.string()));
  };
  job.on_trial = [](const SweepTrial& trial, int64_t rounds) {
    print_note(fmt::format("round {}/{}  trial {:<3} {}  {}", trial.round, rounds, trial.number,
                           outcome_text(trial), settings_text(trial)));
  };
  const SweepReport report = run_sweep(job);
  if (!report.is_finished) {
    print_note(fmt::format("stopped. To go on, add: --out {} --resume", folder));
    return status_for(stop_signal());
  }
  print(report, jobs, json);
  return 0;
}

}  // namespace

const Command kSweep{"sweep", "Search for the best training settings", kExamples, run};

}  // namespace impel::cli
