#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/format.h"
#include "data/text/labels.h"
#include "impel/ops.h"
#include "jobs/commands/data_files.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/commands/text/presets.h"
#include "jobs/placement.h"
#include "models/language/model.h"

namespace impel {
namespace {

using data::Corpus;
using data::TextTask;

// A head is kept if the data is of its labels.
std::vector<std::string> labels_for(const TrainJob& job, const Corpus& corpus,
                                    const LanguageModelInfo& stored) {
  const HeadKind head = head_for(corpus.task);
  if (head != HeadKind::Sequence && head != HeadKind::Token) {
    if (job.classes) fail("the task {} has no labels or classes", name_of(corpus.task));
    return {};
  }
  if (!job.labels.empty() || job.classes) return labels_asked(job);
  std::vector<std::string> found = data::find_labels(corpus);
  if (stored.head != head || (stored.scores != scores_for(corpus.task) && !stored.is_adapted)) {
    return found;
  }
  const bool as_many = found.size() == stored.labels.size();
  if (corpus.task == TextTask::Regress) return as_many ? stored.labels : found;
  const bool fits = data::LabelIndex(stored.labels, corpus).is_complete() &&
                    (as_many || !data::to_number(found.front()));
  return fits ? stored.labels : found;
}

Tokenizer learn_tokenizer(const Preset& preset, const Corpus& corpus) {
  TokenizerTrainer trainer(vocabulary_for(preset));
  for (const data::Example& example : corpus.examples) {
    for (const std::string_view text : example.texts) {
      data::for_each_piece(text, [&](std::string_view piece) { trainer.add(piece); });
    }
    if (!example.messages.empty())
      fail("a chat needs a tokenizer that has its template: --tokenizer");
  }
  return trainer.train();
}

TextModel make_new(const TrainJob& job, const Preset& preset, const Corpus& corpus,
                   const LanguageModelOptions& options) {
  if (job.lora)
    fail("{} has no trained weights for LoRA to adapt; give a folder or a hub id", job.model);
  if (!job.tokenizer.empty() && job.sizes.vocabulary)
    fail("give --tokenizer or --vocabulary, not both");
  HubOptions hub = job.hub;
  hub.files = ModelFiles::Tokenizer;
  Tokenizer tokenizer = job.tokenizer.empty() ? learn_tokenizer(preset, corpus)
                                              : Tokenizer::load(locate_model(job.tokenizer, hub));
  return {LanguageModel::from_config(
              config_for(preset, tokenizer.size(), tokenizer.special_tokens()), options),
          std::move(tokenizer),
          {.task = std::string(name_of(corpus.task)), .max_length = preset.length}};
}

TextModel load_trained(const TrainJob& job, const LanguageModelOptions& options) {
  if (job.sizes != ModelSizes{} || !job.tokenizer.empty()) {
    fail("{}: has sizes and a tokenizer of its own; those flags are for a built-in model",
         job.model);
  }
  TextModel text = load_text_model(job.model, options);
  if (text.model.info().weight_format) {
    fail("{}: is quantised. Train the original, and quantise the result.", job.model);
  }
  if (job.lora && text.model.info().is_adapted) {
    fail("{}: is an adapter already. Leave --lora out to go on training it.", job.model);
  }
  if (job.lora) text.model.add_lora(*job.lora);
  std::error_code absent;
  if (text.model.info().is_adapted &&
      std::filesystem::equivalent(language::Model::of(text.model).origin,
                                  job.options.checkpoint.folder, absent)) {
    fail("{}: is the model that the adapter needs. Choose another --out.",
         job.options.checkpoint.folder.string());
  }
  return text;
}

// The examples that are validated on, which `data::encode` may have held out.
std::vector<data::Example> validation_examples(const Corpora& corpora, uint64_t seed) {
  if (corpora.validation) return corpora.validation->examples;
  const std::vector<data::Example>& all = corpora.train.examples;
  std::vector<data::Example> examples;
  const Split places = hold_out(make_dataset({arange(std::ssize(all))}), {.seed = seed});
  for (const int64_t place : places.validation->labels(0)) examples.push_back(all[place]);
  return examples;
}

// The trainer would notice these too, in the config, but could not name them.
std::map<std::string, std::string> settings_of(const TrainJob& job,
                                               const std::optional<Preset>& preset) {
  if (preset) {
    return {{"--heads", std::to_string(preset->heads)},
            {"--dropout", fmt::to_string(preset->dropout)}};
  }
  if (!job.lora) return {};
  return {{"--lora-alpha", job.lora->alpha ? fmt::to_string(*job.lora->alpha) : "the default"},
          {"--lora-dropout", fmt::to_string(job.lora->dropout)}};
}

void conclude(const TrainJob& job, TextModel& text, const Corpora& corpora, TrainReport& report) {
  const TrainPlan& plan = report.result.plan;
  if (job.merge) {
    text.model.merge_lora();
    text.save(report.setup.folder, job.options.parallel.group);
  }
  if (corpora.train.task != TextTask::Translate) return;
  score_translations(text, encoder_for(text, {}, TextTask::Translate),
                     validation_examples(corpora, job.options.seed),
                     {.beams = 1,
                      .batch_size = 32,
                      .execution = execution_on(plan.placement, job.options.execution),
                      .parallel = job.options.parallel,
                      .cancelled = job.options.cancelled},
                     report.result.validation.value());
  if (!report.result.validation->metrics.contains("bleu")) report.result.ending = Ending::Cancelled;
}

}  // namespace

Corpora read_corpora(const TrainJob& job, const data::Wish& wish) {
  const TrainingFiles files = files_to_train_on(job);
  Corpora corpora{data::read_corpus(files.train, wish)};
  if (files.validation.empty()) return corpora;
  const Corpus& train = corpora.train;
  corpora.validation =
      data::read_corpus(files.validation, {{train.task}, job.text, train.text, train.target});
  return corpora;
}

data::Encoded encode_corpora(const TrainJob& job, const Corpora& corpora,
                             const data::Encoder& encoder) {
  auto [split, truncated] = data::encode(
      corpora.train, encoder, corpora.validation ? std::nullopt : std::optional(job.options.seed));
  if (corpora.validation) {
    const data::Encoded more = data::encode(*corpora.validation, encoder);
    split.validation = more.data.train;
    truncated += more.truncated;
  }
  note_losses(job.on_notice, corpora.train, *split.train, encoder.tokenizer);
  note_truncated(job.on_notice, truncated, split.train->size() + split.validation->size(),
                 encoder.max_length);
  return {split, truncated};
}

Course text_course(const TrainJob& job) {
  std::optional<Preset> preset;
  if (is_built_in(job.model)) {
    preset = resized(job.model, job.sizes, job.text.max_length);
  }
  const LanguageModelInfo stored = preset ? LanguageModelInfo{.structure = preset->structure}
                                          : language::peek(job.model, job.hub);
  const auto corpora = std::make_shared<const Corpora>(read_corpora(
      job, wish_for(tasks_for(stored.structure), job.text, read_text_options(job.model))));
  const Corpus& corpus = corpora->train;
  const TextTask task = corpus.task;
  const LanguageModelOptions options{head_for(task), labels_for(job, corpus, stored),
                                     scores_for(task), job.hub, job.on_notice};
  const auto text = std::make_shared<TextModel>(preset ? make_new(job, *preset, corpus, options)
                                                       : load_trained(job, options));
  const LanguageModelInfo& info = text->model.info();
  if (job.merge && !info.is_adapted) fail("--merge needs --lora, or a model that is an adapter");

  const data::Encoder encoder = encoder_for(*text, job.text, task);
  text->text = {std::string(name_of(task)), corpus.text, corpus.target, encoder.prefix,
                encoder.max_length};
  const auto [split, truncated] = encode_corpora(job, *corpora, encoder);

  const Recipe recipe = preset ? preset->recipe : tuning_recipe(info);
  const int64_t classes = task == TextTask::Regress ? 0 : std::ssize(info.labels);
  Course course{.model = {text, &text->model},
                .task = task_for(*text, task,
                                 emphasis_of(job, *split.train, classes, recipe.label_smoothing)),
                .data = split,
                .recipe = recipe,
                .description = describe(*text),
                .setup = {.architecture = preset ? job.model : info.family,
                          .task = text->text.task,
                          .samples = describe_samples(corpus, encoder),
                          .labels = info.labels,
                          .held_out = !corpora->validation,
                          .truncated = truncated},
                .settings = settings_of(job, preset),
                .conclude = [&job, text, corpora](
                                TrainReport& report) { conclude(job, *text, *corpora, report); },
                .tokenizer = text->tokenizer};
  if (info.head == HeadKind::NextToken) {
    course.write_samples = [text, data = split.validation](const Execution& execution) {
      return write_samples(*text, *data, execution);
    };
  }
  return course;
}

}  // namespace impel
