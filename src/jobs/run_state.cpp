#include "jobs/run_state.h"

#include <bit>

#include "base/fail.h"
#include "formats/json.h"
#include "jobs/run_shards.h"

namespace impel {
namespace {

constexpr const char* kRecordKey = "trainer";
// The cells of every epoch's confusion matrix, which could overflow the record: i64 [cells, 4].
constexpr const char* kConfusionKey = "confusion";

struct Group {
  std::string_view prefix;
  nn::NamedTensors RunState::* tensors;
  nn::NamedVariables RunVariables::* variables;
};

constexpr Group kGroups[] = {{"model/", &RunState::model, &RunVariables::model},
                             {"optimizer/", &RunState::optimizer, &RunVariables::optimizer},
                             {"scaler/", &RunState::scaler, &RunVariables::scaler},
                             {"best/", &RunState::best, &RunVariables::model}};

using Texts = std::map<std::string, std::string>;

std::string describe_changes(const Texts& before, const Texts& now) {
  const auto value = [](const Texts& texts, const std::string& name) {
    return texts.contains(name) ? texts.at(name) : "not set";
  };
  Texts both = before;
  both.insert(now.begin(), now.end());
  std::string changes;
  for (const auto& entry : both) {
    const std::string was = value(before, entry.first);
    const std::string is = value(now, entry.first);
    if (was == is) continue;
    changes +=
        fmt::format("{}{} was {} and is now {}", changes.empty() ? "" : "; ", entry.first, was, is);
  }
  return changes;
}

// JSON has no NaN, which a metric may well be, so real numbers are stored as their bits.
uint64_t write_real(double value) { return std::bit_cast<uint64_t>(value); }
double read_real(const Json& json) { return std::bit_cast<double>(json.get<uint64_t>()); }

Json write_epoch(const Epoch& epoch) {
  Json json{{"train_loss", write_real(epoch.train_loss)}};
  if (!epoch.validation) return json;
  json["samples"] = epoch.validation->samples;
  json["loss"] = write_real(epoch.validation->loss);
  json["classes"] = epoch.validation->confusion.classes;
  json["metrics"] = Json::object();
  for (const auto& [name, value] : epoch.validation->metrics) {
    json["metrics"][name] = write_real(value);
  }
  return json;
}

Epoch read_epoch(const Json& json) {
  Epoch epoch{.train_loss = read_real(json.at("train_loss"))};
  if (!json.contains("samples")) return epoch;
  Evaluation& validation = epoch.validation.emplace();
  validation.samples = json.at("samples");
  validation.loss = read_real(json.at("loss"));
  validation.confusion.classes = json.value("classes", int64_t{0});
  for (const auto& metric : json.at("metrics").items()) {
    validation.metrics[metric.key()] = read_real(metric.value());
  }
  return epoch;
}

Tensor write_confusions(const std::vector<Epoch>& history) {
  std::vector<int64_t> numbers;
  for (int64_t epoch = 0; epoch < std::ssize(history); ++epoch) {
    const std::optional<Evaluation>& validation = history[epoch].validation;
    if (!validation) continue;
    for (const auto& [label, chosen, count] : validation->confusion.cells) {
      numbers.insert(numbers.end(), {epoch, label, chosen, count});
    }
  }
  return {numbers, {std::ssize(numbers) / 4, 4}};
}

void read_confusions(const Tensor& cells, std::vector<Epoch>& history) {
  const std::vector<int64_t> numbers = cells.to_vector<int64_t>();
  for (size_t at = 0; at + 4 <= numbers.size(); at += 4) {
    const auto is_below = [&](size_t i, int64_t end) {
      return numbers[at + i] >= 0 && numbers[at + i] < end;
    };
    if (!is_below(0, std::ssize(history))) fail("a confusion matrix has no epoch");
    std::optional<Evaluation>& validation = history[numbers[at]].validation;
    if (!validation || !is_below(1, validation->confusion.classes) ||
        !is_below(2, validation->confusion.classes)) {
      fail("a confusion matrix has a class that is out of range");
    }
    validation->confusion.cells.push_back({numbers[at + 1], numbers[at + 2], numbers[at + 3]});
  }
}

Json write_record(const RunState& state) {
  Json history = Json::array();
  for (const Epoch& epoch : state.position.history) history.push_back(write_epoch(epoch));
  return {{"settings", state.settings.chosen},
          {"derived", state.settings.derived},
          {"device", state.placement.device},
          {"threads", state.placement.threads},
          {"precision", name_of(state.placement.precision)},
          {"deterministic", state.placement.deterministic},
          {"micro_batch_size", state.placement.micro_batch_size},
          {"ranks", state.placement.ranks},
          {"tensor_parallel", state.placement.tensor_parallel},
          {"sharding", name_of(state.placement.sharding)},
          {"step", state.position.step},
          {"loss_sum", write_real(state.position.loss.sum)},
          {"loss_count", state.position.loss.count},
          {"history", history},
          {"best_epoch", state.position.best_epoch},
          {"frozen", state.frozen}};
}

RunState read_record(const Json& json) {
  RunState state;
  json.at("settings").get_to(state.settings.chosen);
  json.at("derived").get_to(state.settings.derived);
  json.at("device").get_to(state.placement.device);
  json.at("threads").get_to(state.placement.threads);
  state.placement.precision = parse_precision(json.at("precision").get<std::string>());
  json.at("deterministic").get_to(state.placement.deterministic);
  state.placement.micro_batch_size = json.value("micro_batch_size", int64_t{0});
  if (state.placement.micro_batch_size < 0) fail("its micro-batch size is negative");
  state.placement.ranks = json.value("ranks", 1);
  state.placement.tensor_parallel = json.value("tensor_parallel", 1);
  for (const Sharding each : {Sharding::Optimizer, Sharding::Gradients, Sharding::Weights}) {
    if (json.value("sharding", "") == name_of(each)) state.placement.sharding = each;
  }
  json.at("step").get_to(state.position.step);
  state.position.loss = {read_real(json.at("loss_sum")), json.at("loss_count")};
  for (const Json& epoch : json.at("history")) state.position.history.push_back(read_epoch(epoch));
  json.at("best_epoch").get_to(state.position.best_epoch);
  json.at("frozen").get_to(state.frozen);
  return state;
}

}  // namespace

std::string describe_changes(const Settings& before, const Settings& now) {
  const std::string changes = describe_changes(before.chosen, now.chosen);
  return changes.empty() ? describe_changes(before.derived, now.derived) : changes;
}

TensorFile encode(const RunState& state, const RunVariables& variables,
                  const distributed::Layout& layout) {
  TensorFile file;
  ShardPicker picker(layout);
  for (const Group& group : kGroups) {
    picker.add(group.prefix, variables.*group.variables, state.*group.tensors);
  }
  picker.finish(file);
  if (layout.group.rank() > 0) return file;
  file.metadata[kRecordKey] = write_json(write_record(state), "the run's settings");
  if (const Tensor cells = write_confusions(state.position.history); cells.elements() > 0) {
    file.tensors[kConfusionKey] = cells;
  }
  return file;
}

RunState decode_run_state(const TensorFile& file, std::string_view source) {
  if (!file.metadata.contains(kRecordKey)) fail("{}: was not saved by the trainer", source);
  const Json record = parse_json_object(file.metadata.at(kRecordKey), source);
  RunState state;
  try {
    state = read_record(record);
    if (file.tensors.contains(kConfusionKey)) {
      read_confusions(file.tensors.at(kConfusionKey), state.position.history);
    }
  } catch (const Error& error) {
    fail("{}: is damaged: {}", source, error.what());
  } catch (const Json::exception& error) {
    fail("{}: is damaged: {}", source, error.what());
  }
  for (const auto& [name, tensor] : file.tensors) {
    for (const Group& group : kGroups) {
      if (!name.starts_with(group.prefix)) continue;
      (state.*group.tensors)[name.substr(group.prefix.size())] = tensor;
    }
  }
  return state;
}

}  // namespace impel
