#include "jobs/commands/sweep/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "data/table/csv.h"
#include "formats/checkpoint_json.h"

namespace impel {

std::string_view name_of(SweepTrial::State state) {
  constexpr std::array kNames{"waiting", "scored", "diverged", "failed"};
  return kNames.at(static_cast<size_t>(state));
}

namespace sweep {
namespace {

std::string table_of(const State& state) {
  std::set<std::string> settings;
  std::set<std::string> scores;
  for (const SweepTrial& trial : state.trials) {
    for (const auto& [name, value] : trial.settings) settings.insert(name);
    for (const auto& [name, value] : trial.scores) scores.insert(name);
  }
  std::vector<std::string> head{"trial", "state", "round", "steps", "seconds"};
  head.insert(head.end(), settings.begin(), settings.end());
  for (const std::string& name : scores) head.push_back("val_" + name);
  head.emplace_back("failure");
  std::string table = data::csv_line(head);
  for (SweepTrial trial : state.ranking()) {
    std::vector cells{fmt::to_string(trial.number), std::string(name_of(trial.state)),
                      fmt::to_string(trial.round), fmt::to_string(trial.steps),
                      fmt::format("{:.1f}", trial.seconds)};
    for (const std::string& name : settings) cells.push_back(trial.settings[name]);
    for (const std::string& name : scores) {
      cells.push_back(trial.scores.contains(name) ? fmt::format("{:.6g}", trial.scores[name]) : "");
    }
    cells.push_back(trial.failure);
    table += data::csv_line(cells);
  }
  return table;
}

SweepTrial trial_in(const Json& json, int64_t number) {
  SweepTrial trial{number, json.at("settings")};
  while (name_of(trial.state) != json.at("state").get<std::string>()) {
    trial.state = static_cast<SweepTrial::State>(static_cast<int>(trial.state) + 1);
  }
  trial.round = json.at("round");
  trial.steps = json.at("steps");
  trial.seconds = json.at("seconds");
  trial.failure = json.at("failure");
  for (const auto& [name, value] : json.at("scores").items())
    trial.scores[name] = value.is_null() ? NAN : value.get<double>();
  return trial;
}

}  // namespace

std::vector<SweepTrial> State::ranking() const {
  std::vector<SweepTrial> ranked = trials;
  std::ranges::stable_sort(ranked, std::greater(), [&](const SweepTrial& trial) {
    const auto found = trial.scores.find(monitor);
    const bool is_scored = found != trial.scores.end() && !std::isnan(found->second);
    return std::tuple(is_scored, trial.round,
                      is_scored ? (higher_is_better ? 1 : -1) * found->second : 0);
  });
  return ranked;
}

std::string definition_of(const SweepJob& job) {
  Json axes = Json::array();
  for (const auto& [name, choices, low, high, is_logarithmic, is_whole] : job.axes) {
    axes.push_back({name, choices, low, high, is_logarithmic, is_whole});
  }
  return write_json(
      {{"arguments", job.arguments}, {"axes", axes}, {"trials", job.trials}, {"seed", job.seed}},
      "the sweep");
}

void save_state(const State& state, const Path& folder) {
  Json json{{"format_version", kFormatVersion},
            {"definition", Json::parse(state.definition)},
            {"monitor", state.monitor},
            {"higher_is_better", state.higher_is_better}};
  for (const SweepTrial& trial : state.trials) {
    json["trials"].push_back({{"settings", trial.settings},
                              {"state", name_of(trial.state)},
                              {"round", trial.round},
                              {"steps", trial.steps},
                              {"seconds", trial.seconds},
                              {"scores", trial.scores},
                              {"failure", trial.failure}});
  }
  write_file(folder / kStateName, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
  write_file(folder / "trials.csv", table_of(state));
}

State load_state(const Path& folder) {
  const Path path = folder / kStateName;
  const Json json = read_versioned_json(path);
  try {
    State state{json.at("definition").dump(), json.at("monitor"), json.at("higher_is_better")};
    for (const Json& trial : json.at("trials"))
      state.trials.push_back(trial_in(trial, std::ssize(state.trials)));
    if (!state.trials.empty()) return state;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): all damage has one message.
  }
  fail("{}: is damaged", path.string());
}

}  // namespace sweep
}  // namespace impel
