#include "jobs/commands/table/table_model.h"

#include <fmt/format.h>

#include <cmath>

#include "base/fail.h"
#include "data/table/features/encoding.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/data_files.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/table/jobs.h"
#include "jobs/running.h"
#include "text/field.h"

namespace impel {
namespace {

ModelConfig config_of(const TableEncoder& encoder) {
  return {.architecture = "mlp",
          .input = {encoder.features()},
          .classes = std::max<int64_t>(std::ssize(encoder.labels()), 1)};
}

TableModel load_mlp(const std::string& folder) {
  const SavedModel saved = load_model(folder);
  const std::string weights = (Path(folder) / "model.safetensors").string();
  const UseGenerator aside(Generator{});
  TableModel loaded(
      TableEncoder::from_json(saved.preprocessing, (Path(folder) / "impel.json").string()));
  try {
    loaded.model->load_state(saved.weights);
  } catch (const Error& error) {
    fail("{}: does not match the columns in impel.json: {}", weights, error.what());
  }
  for (const auto& [name, tensor] : saved.weights) {
    if (!all_finite(tensor))
      fail("{}: is damaged: '{}' holds values that are not finite", weights, name);
  }
  return loaded;
}

TableModel load_import(const std::string& model) {
  const auto graph = std::make_shared<Imported>(model, nullptr);
  return {TableEncoder::from_json(graph->preprocessing, model), graph};
}

}  // namespace

TableOptions table_options(const TextOptions& options) {
  if (options.prefix || options.max_length)
    fail("--prefix and --max-length are for language models");
  if (options.target.size() > 1) fail("--target takes one column for mlp");
  TableOptions table{.target = options.target.empty() ? "" : options.target[0],
                     .categories = options.text};
  if (options.task.empty()) return table;
  if (options.task != "classify" && options.task != "regress") {
    fail("there is no task '{}' for mlp on a table. Use classify or regress.", options.task);
  }
  table.classify = options.task == "classify";
  return table;
}

TableModel::TableModel(TableEncoder fitted)
    : encoder(std::move(fitted)), model(make_model(config_of(encoder))) {}

TableModel::TableModel(TableEncoder fitted, const std::shared_ptr<Imported>& graph)
    : encoder(std::move(fitted)), model(graph), imported(graph.get()) {
  if (graph->sample() != std::vector{encoder.features()}) {
    fail(
        "{}: its input is {}, but a row becomes {} numbers: one for each number, category, part of "
        "a date and flag of missing cells",
        graph->source, to_string(graph->graph.info().inputs.front()), encoder.features());
  }
  graph->graph.strip_softmax();
  const int64_t outputs = graph->forward(zeros({1, encoder.features()})).dim(1);
  graph->has_one_score = outputs == 1 && classifies();
  graph->settle_labels(graph->has_one_score ? 2 : outputs);
  // Impel's exports give numbers in the target's own units.
  if (!classifies() && graph->graph.info().outputs.front().name == "values" &&
      graph->graph.info().metadata.contains(kPreprocessingKey)) {
    graph->output_mean = data::TableEncoding::of(encoder).target.mean;
    graph->output_deviation = data::TableEncoding::of(encoder).target.deviation;
  }
}

TableModel TableModel::load(const std::string& folder, const TextOptions& options) {
  const TableOptions asked = table_options(options);
  TableModel loaded = is_onnx_model(folder) ? load_import(folder) : load_mlp(folder);
  if (asked.classify == !loaded.classifies()) {
    fail("{}: was not trained to {}", folder, options.task);
  }
  if (!asked.categories.empty())
    fail("{}: reads its columns as it was trained to; leave --text out", folder);
  if (!asked.target.empty()) loaded.encoder = loaded.encoder.with_target(asked.target);
  return loaded;
}

std::vector<std::string> TableModel::outputs() const {
  return classifies() ? encoder.labels() : std::vector{encoder.target()};
}

Task TableModel::task(const Emphasis& emphasis) const {
  Task task =
      labelling_task(*model, classifies() ? ScoreKind::OneLabel : ScoreKind::Numbers, emphasis);
  if (classifies()) {
    task.metrics.push_back(f1());
  } else {
    Metric& error = task.metrics.front();
    error.conclude = [standard = error.conclude,
                      unit = data::TableEncoding::of(encoder).target.deviation](
                         const Tensors& collected) { return unit * standard(collected); };
  }
  return task;
}

Prediction TableModel::prediction_of(std::span<const float> outputs) const {
  if (classifies()) return interpret(outputs, encoder.labels(), ScoreKind::OneLabel);
  Prediction prediction = interpret(outputs, {}, ScoreKind::Numbers);
  // With the digits that f32 gives it, which are counted from the target's deviation.
  const double deviation = data::TableEncoding::of(encoder).target.deviation;
  const int decimals = std::max(6 - static_cast<int>(std::floor(std::log10(deviation))), 0);
  const double exact = encoder.value_of(outputs[0]);
  const double value = data::to_number(fmt::format("{:.{}f}", exact, decimals)).value_or(exact);
  prediction.value = value;
  prediction.values = {static_cast<float>(value)};
  return prediction;
}

SavedModel TableModel::description() const {
  SavedModel saved{.config = to_json(config_of(encoder)),
                   .labels = outputs(),
                   .preprocessing = encoder.to_json()};
  return imported != nullptr ? imported->describe(saved) : saved;
}

bool holds_table_model(const std::filesystem::path& folder) {
  if (!is_file(folder / "impel.json")) return false;
  const text::Document preprocessing(load_description(folder).preprocessing, folder.string());
  return preprocessing.root()["table"].is_set();
}

Evaluation eval_table(const EvalJob& job) {
  const TableModel table = TableModel::load(job.model, job.text);
  const Path path = data_to_score(job.data);
  if (path != job.data && job.on_notice) job.on_notice("data    " + path.string());
  Evaluation evaluation = evaluate(*table.model, table.task(),
                                   table.encoder.read_samples(path, job.on_notice), job.options);
  evaluation.labels = table.outputs();
  return evaluation;
}

}  // namespace impel
