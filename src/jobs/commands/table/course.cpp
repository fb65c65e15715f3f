#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "data/text/corpus.h"
#include "jobs/commands/data_files.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/table/jobs.h"
#include "jobs/commands/table/table_model.h"

namespace impel {
namespace {

// A small table gets its steps from small batches, and needs strong decay not to be learnt by
// heart.
Recipe table_recipe(int64_t rows, bool is_tuning) {
  const auto batch_size =
      static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor<uint64_t>(rows / 64), 16, 512));
  return {.learning_rate = is_tuning ? 1e-3 : 5e-3,
          .sgd_rate = 1e-2,
          .weight_decay = std::min(1.0, 24 / std::sqrt(static_cast<double>(rows))),
          .decays_only_matrices = true,
          .epochs = std::clamp<int64_t>(5'000'000 / rows, 5, 40),
          .batch_size = batch_size};
}

std::pair<TableModel, Split> start_afresh(const TrainJob& job, const Path& train,
                                          const Path& validation) {
  TableOptions options = table_options(job.text);
  options.labels = labels_asked(job);
  options.validation = validation;
  options.seed = job.options.seed;
  options.on_notice = job.on_notice;
  const auto [encoder, split] = load_table(train, options);
  if (job.model == "mlp") return {TableModel(encoder), split};
  return {TableModel(encoder, std::make_shared<Imported>(job.model, job.on_notice)), split};
}

std::pair<TableModel, Split> start_from_saved(const TrainJob& job, const Path& train,
                                              const Path& validation) {
  const TableModel saved = TableModel::load(job.model, job.text);
  const TableEncoder& encoder = saved.encoder;
  if ((job.classes && *job.classes != std::ssize(encoder.labels())) ||
      (!job.labels.empty() && job.labels != encoder.labels())) {
    fail("{}: keeps its outputs, {}. For others, train mlp.", job.model,
         first_few(saved.outputs(), 8));
  }
  if (validation.empty())
    return {saved, encoder.read_split(train, job.options.seed, job.on_notice)};
  return {saved,
          {encoder.read_samples(train, job.on_notice),
           encoder.read_samples(validation, job.on_notice)}};
}

std::string describe_rows(const TableEncoder& encoder) {
  const std::vector<std::string>& labels = encoder.labels();
  if (labels.empty()) {
    return fmt::format("{} features and the number '{}'", encoder.features(), encoder.target());
  }
  return fmt::format("{} features in {} classes by '{}': {}", encoder.features(), labels.size(),
                     encoder.target(), first_few(labels, 8));
}

}  // namespace

bool trains_on_table(const TrainJob& job) {
  const bool takes_vectors =
      job.model == "mlp" ||
      (is_onnx_model(job.model) && kind_of_onnx(job.model) == ModelKind::Classifier &&
       Imported(job.model, nullptr).sample().size() == 1);
  if (!takes_vectors) return !is_built_in(job.model) && holds_table_model(job.model);
  return !job.text.target.empty() || data::is_named_as_table(job.data) ||
         data::is_named_as_table(data::find_part(job.data, data::Part::Train));
}

Course table_course(const TrainJob& job) {
  const bool is_onnx = is_onnx_model(job.model);
  if (((job.lora || job.merge) && !is_onnx) || job.sizes != ModelSizes{} ||
      !job.tokenizer.empty()) {
    fail("{}: takes a table, but LoRA, sizes and a tokenizer are for language models", job.model);
  }
  const bool is_tuning = kind_to_train(job.model, job.hub) == ModelKind::Table;
  const auto [train, validation] = files_to_train_on(job);
  const auto [table, split] = (is_tuning ? start_from_saved : start_afresh)(job, train, validation);
  Recipe recipe = table_recipe(split.train->size(), is_tuning);
  if (is_onnx) {
    recipe.weight_decay = Recipe{}.weight_decay;  // More would wipe out what it has learnt.
    table.imported->adapt(job, table.classifies() ? ScoreKind::OneLabel : ScoreKind::Numbers,
                          table.outputs(), table.classifies());
  }
  const int64_t classes = std::ssize(table.encoder.labels());
  return {.model = table.model,
          .task = table.task(emphasis_of(job, *split.train, classes, 0)),
          .data = split,
          .recipe = recipe,
          .description = table.description(),
          .setup = {.architecture = is_onnx ? "onnx" : "mlp",
                    .task = table.classifies() ? "classify" : "regress",
                    .samples = describe_rows(table.encoder),
                    .labels = table.outputs(),
                    .held_out = validation.empty()},
          .settings = {{"the target", table.encoder.target()}},
          .in_units = std::bind_front(&TableEncoder::value_of, table.encoder)};
}

}  // namespace impel
