#include "jobs/commands/onnx/imported.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/format.h"
#include "formats/checkpoint_names.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/images/targets.h"
#include "text/field.h"

namespace impel {
namespace {

std::vector<int64_t> sizes_of(const OnnxPort& port) {
  std::vector<int64_t> sizes;
  for (const OnnxDimension& each : port.shape.value_or(std::vector<OnnxDimension>{})) {
    sizes.push_back(each.size.value_or(0));
  }
  return sizes;
}

// Keras and TensorFlow put them there.
bool has_channels_last(const std::vector<int64_t>& sizes) {
  const auto is_few = [](int64_t size) { return size > 0 && size <= 4; };
  return sizes.size() == 4 && is_few(sizes[3]) && !is_few(sizes[1]);
}

// Ultralytics writes a Python dictionary: {0: 'person', 1: "bird's nest"}.
std::vector<std::string> quoted_in(std::string_view dictionary) {
  std::vector<std::string> names;
  for (size_t at = 0; (at = dictionary.find_first_of("'\"", at)) != std::string_view::npos;) {
    const size_t end = std::min(dictionary.find(dictionary[at], at + 1), dictionary.size());
    names.emplace_back(dictionary.substr(at + 1, end - at - 1));
    at = end + 1;
  }
  return names;
}

std::vector<std::string> stored_labels(const OnnxInfo& info, const Path& model) {
  std::vector<std::string> labels;
  if (const auto found = info.metadata.find(kLabelsKey); found != info.metadata.end()) {
    const text::Document document(fmt::format(R"({{"{}": {}}})", kLabelsKey, found->second),
                                  model.string());
    const text::Field list = document.root()[kLabelsKey];
    for (size_t i = 0; i < list.size(); ++i) labels.emplace_back(list.at(i).text());
  } else if (const auto names = info.metadata.find("names"); names != info.metadata.end()) {
    labels = quoted_in(names->second);
  }
  return labels;
}

// The folder of a run, if `model` is that or the file in it.
std::optional<Path> run_folder(const Path& model) {
  const Path folder = is_folder(model) ? model : model.parent_path();
  const bool is_its_model = is_folder(model) || model.filename() == kOnnxWeightsName;
  return is_its_model && is_file(folder / "impel.json") ? std::optional(folder) : std::nullopt;
}

std::string stored_preprocessing(const OnnxInfo& info, const Path& model) {
  if (const std::optional<Path> folder = run_folder(model)) {
    return load_description(*folder).preprocessing;
  }
  const auto found = info.metadata.find(kPreprocessingKey);
  return found == info.metadata.end() ? "{}" : found->second;
}

void refuse_obstacles(const OnnxModel& graph, const std::string& source, bool to_train) {
  std::vector<OnnxObstacle> found = graph.obstacles();
  if (!to_train) std::erase_if(found, [](const auto& each) { return !each.stops_running; });
  if (found.empty()) return;
  fail("{}: cannot be {}: {}{}", source, to_train ? "trained" : "run", found.front().message,
       found.size() > 1 ? fmt::format(". 'impel inspect' lists all {} causes.", found.size()) : "");
}

}  // namespace

Imported::Imported(const std::string& model, const Notify& on_notice)
    : source(model), graph(OnnxModel::load(model, {.on_notice = on_notice})) {
  const OnnxInfo& info = graph.info();
  if (info.inputs.empty()) fail("{}: has no inputs", source);
  refuse_obstacles(graph, source, false);
  const std::optional<Path> folder = run_folder(model);
  labels = folder ? load_description(*folder).labels : stored_labels(info, model);
  preprocessing = stored_preprocessing(info, model);
  channels_last_ = has_channels_last(sizes_of(info.inputs.front()));
  set_training(false);
}

std::vector<int64_t> Imported::sample() const {
  std::vector<int64_t> sizes = sizes_of(graph.info().inputs.front());
  if (channels_last_) std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  if (sizes.size() < 2) {
    fail("{}: its input is {}, not a batch of samples. 'impel run' takes any tensors.", source,
         to_string(graph.info().inputs.front()));
  }
  return {sizes.begin() + 1, sizes.end()};
}

Tensor Imported::forward(const Tensor& x) const {
  if (graph.info().needs_host || graph.info().inputs.size() > 1) {
    fail("{}: {}, so use 'impel run'", source,
         graph.info().needs_host ? "its shapes depend on the data" : "has several inputs");
  }
  Tensor input = channels_last_ ? permute(x, {0, 2, 3, 1}) : x;
  const DType wanted = graph.info().inputs.front().dtype.value_or(DType::F32);
  return to_scores(graph.forward(is_float(wanted) ? input : cast(round(input), wanted)));
}

Tensor Imported::to_scores(Tensor output) const {
  if (output.rank() == 4 && channels_last_) output = permute(output, {0, 3, 1, 2});
  if (output.rank() == 1) output = unsqueeze(output, 1);
  if (output.rank() > 2 && output.elements() == output.dim(0) * output.dim(1)) {
    output = flatten(output, 1);
  }
  if (output.rank() < 2 || !is_float(output.dtype())) {
    fail("{}: its first output is {}, not scores. 'impel run' gives any tensors.", source,
         output.type());
  }
  if (output_deviation != 1 || output_mean != 0) return (output - output_mean) / output_deviation;
  return has_one_score && output.dim(1) == 1 ? concatenate({zeros_like(output), output}, 1)
                                             : output;
}

std::string_view Imported::likely_task(int64_t outputs) const {
  const std::string& last = graph.info().stripped;
  if (outputs == 1) return last.empty() ? "regress" : "classify";
  return last == "Sigmoid" ? "multi-label" : "classify";
}

void Imported::settle_labels(int64_t count, const std::vector<std::string>& given) {
  if (!given.empty() && std::ssize(given) != count) {
    fail("{}: has {} classes, but {} labels are given", source, count, given.size());
  }
  if (!given.empty()) labels = given;
  if (std::ssize(labels) == count) return;
  labels.clear();
  for (int64_t i = 0; i < count; ++i) labels.push_back(std::to_string(i));
}

void Imported::adapt(const TrainJob& job, ScoreKind scores, const std::vector<std::string>& wanted,
                     bool names_matter) {
  // The last op stays in the file, and would there make nonsense of such outputs.
  const std::string& last = graph.info().stripped;
  if (!last.empty() &&
      (scores == ScoreKind::Numbers || (scores == ScoreKind::ManyLabels && last != "Sigmoid"))) {
    fail("{}: ends in {}, which does not suit the task {}. Export it without that.", source, last,
         task_name(scores));
  }
  if (job.freeze && job.lora) fail("--lora trains the head too, so leave --freeze out");
  const bool has_names = labels.empty() || labels.back() != std::to_string(labels.size() - 1);
  const bool is_same = job.labels.empty() ? same_labels(wanted, labels) : wanted == labels;
  const bool keeps_head =
      is_same || (wanted.size() == labels.size() && !(names_matter && has_names));
  if (!keeps_head) {
    has_one_score = has_one_score && wanted.size() == 2;
    const std::vector<std::string> names =
        graph.replace_head(has_one_score ? 1 : std::ssize(wanted));
    for (const auto& [name, variable] : graph.parameters()) {
      if (std::ranges::count(names, name) > 0) new_head.push_back(variable);
    }
    if (job.on_notice && !job.options.checkpoint.resume) {
      job.on_notice(fmt::format("the head is new, and has yet to learn: {} start at random",
                                first_few(names)));
    }
  }
  if (!job.labels.empty() || !keeps_head || (names_matter && !is_same)) labels = wanted;

  const std::vector<std::string> head = graph.head();
  if (job.freeze && head.empty())
    fail("{}: has no head, which is all that --freeze trains", source);
  if (job.lora) graph.add_lora(*job.lora);
  if (job.freeze) graph.freeze();
  for (const std::string& pattern : job.frozen) graph.freeze(pattern);
  for (auto [name, variable] : graph.parameters()) {
    if ((job.freeze || job.lora) && std::ranges::count(head, name) > 0)
      variable.set_trainable(true);
  }
  graph.freeze_batch_norm(job.freeze_batch_norm);
  refuse_obstacles(graph, source, true);
}

SavedModel Imported::describe(SavedModel rest) {
  // A file must not go on saying what is no longer so.
  const std::map<std::string, std::string>& metadata = graph.info().metadata;
  if (metadata.contains(kLabelsKey)) {
    graph.set_metadata(kLabelsKey, write_json(rest.labels, "the labels"));
  }
  if (metadata.contains(kPreprocessingKey))
    graph.set_metadata(kPreprocessingKey, rest.preprocessing);
  if (metadata.contains("names") && quoted_in(metadata.at("names")) != rest.labels) {
    std::string names;
    for (size_t i = 0; i < rest.labels.size(); ++i) {
      names += fmt::format("{}{}: {}", i > 0 ? ", " : "", i, write_json(rest.labels[i], "a label"));
    }
    graph.set_metadata("names", "{" + names + "}");
  }
  SavedModel saved = graph.description();
  rest.config = saved.config;
  rest.write_onnx = saved.write_onnx;
  return rest;
}

void carry_description(const std::string& model, OnnxModel& graph) {
  const std::optional<Path> folder = run_folder(model);
  if (!folder) return;
  const auto saved = load_description(*folder);
  graph.set_metadata(kLabelsKey, write_json(saved.labels, "the labels"));
  graph.set_metadata(kPreprocessingKey, saved.preprocessing);
}

ModelKind kind_of_onnx(const std::string& model) {
  const OnnxModel graph = OnnxModel::load(model);
  const OnnxInfo& info = graph.info();
  if (info.inputs.empty() || info.outputs.empty()) return ModelKind::Classifier;
  const text::Document saved(stored_preprocessing(info, model), model);
  if (saved.root()["table"].is_set()) return ModelKind::Table;
  const std::vector<int64_t> input = sizes_of(info.inputs.front());
  const std::optional<DType> dtype = info.inputs.front().dtype;
  if (input.size() == 2 && (dtype == DType::I64 || dtype == DType::I32)) return ModelKind::Text;

  const std::vector<int64_t> output = sizes_of(info.outputs.front());
  const auto is_boxes = [](const OnnxPort& port) {
    return sizes_of(port).size() == 2 && sizes_of(port).back() == 4;
  };
  if (input.size() >= 3 && info.outputs.size() >= 3 &&
      (info.needs_host || std::ranges::any_of(info.outputs, is_boxes))) {
    return ModelKind::Detector;
  }
  if (input.size() != 4) return ModelKind::Classifier;
  if (output.size() == 3 && std::min(output[1], output[2]) != 1) return ModelKind::Detector;
  const bool is_map = output.size() == 4 && std::count(output.begin() + 1, output.end(), 1) < 2;
  return is_map ? ModelKind::Segmenter : ModelKind::Classifier;
}

}  // namespace impel
