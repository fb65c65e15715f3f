#include <algorithm>

#include "formats/json.h"
#include "impel/onnx.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/text/jobs.h"
#include "nn/named.h"
#include "text/field.h"

namespace impel {
namespace {

using data::TextTask;

// Longer samples cost much memory, and few tasks need them.
constexpr int64_t kUsualLength = 512;
constexpr int64_t kUsualWindow = 256;

std::vector<std::string> names_in(const text::Field& list) {
  std::vector<std::string> names;
  for (size_t i = 0; !list.is_null() && i < list.size(); ++i) names.emplace_back(list.at(i).text());
  return names;
}

}  // namespace

std::string to_json(const TextOptions& options) {
  return write_json({{"task", options.task},
                     {"text", options.text},
                     {"target", options.target},
                     {"prefix", options.prefix.value_or("")},
                     {"max_length", options.max_length ? Json(*options.max_length) : Json()}},
                    "the options for text");
}

TextOptions read_text_options(const Path& folder) {
  const Path path = folder / "impel.json";
  if (!is_file(path)) return {};
  return parse_text_options(load_description(folder).preprocessing, path.string());
}

TextOptions parse_text_options(std::string_view json, const std::string& source) {
  const text::Document document(json, source);
  const text::Field root = document.root();
  TextOptions options{std::string(root["task"].text_or("")), names_in(root["text"]),
                      names_in(root["target"])};
  if (!root["prefix"].is_null()) options.prefix = root["prefix"].text();
  if (!root["max_length"].is_null()) options.max_length = root["max_length"].count();
  return options;
}

SavedModel describe(const TextModel& text) {
  SavedModel saved = text.model.description();
  for (const auto& file : text.tokenizer.files()) saved.files.insert(file);
  saved.preprocessing = to_json(text.text);
  return saved;
}

void check_tokenizer(const TextModel& text) {
  const LanguageModelInfo& info = text.model.info();
  if (text.tokenizer.size() <= info.vocabulary) return;
  fail("{}: the tokenizer has {} tokens, but the model only {}", info.folder.string(),
       text.tokenizer.size(), info.vocabulary);
}

TextModel load_text_model(const std::string& model, const LanguageModelOptions& options) {
  refuse_untrained(model);
  if (is_onnx_model(model))
    fail("{}: is an ONNX model, which has no cache to write text from", model);
  if (const ModelKind kind = kind_of(model, options.hub); kind != ModelKind::Text) {
    fail("{}: takes {}, not text", model, kind == ModelKind::Table ? "tables" : "images");
  }
  // An adapter's own files do not say what its scores stand for.
  LanguageModelOptions known = options;
  if (const std::string task = read_text_options(model).task; !task.empty() && !known.scores) {
    known.scores = scores_for(data::parse_task(task));
  }
  LanguageModel loaded = LanguageModel::load(model, known);
  const Path folder = loaded.info().folder;
  TextModel text{std::move(loaded), Tokenizer::load(folder), read_text_options(folder)};
  check_tokenizer(text);
  return text;
}

data::Wish wish_for(std::vector<TextTask> tasks, const TextOptions& given,
                    const TextOptions& usual) {
  data::Wish wish{std::move(tasks), given, usual.text, usual.target};
  if (given.task.empty()) return wish;
  const TextTask task = data::parse_task(given.task);
  if (!wish.allows(task)) {
    std::string names;
    for (const TextTask each : wish.tasks)
      names.append(names.empty() ? "" : ", ").append(name_of(each));
    fail("the model cannot take the task {}, only {}", given.task, names);
  }
  wish.tasks = {task};
  return wish;
}

data::Encoder encoder_for(const TextModel& text, const TextOptions& given, TextTask task) {
  const LanguageModelInfo& info = text.model.info();
  if (given.max_length && (*given.max_length < 1 || *given.max_length > info.context)) {
    fail("--max-length must be from 1 to the model's context of {}, not {}", info.context,
         *given.max_length);
  }
  const bool runs_on = takes_running_text(task);
  if (runs_on && given.prefix) fail("running text takes no --prefix");
  const bool is_usual = text.text.task == name_of(task);
  int64_t length = runs_on ? kUsualWindow : kUsualLength;
  if (is_usual) length = text.text.max_length.value_or(length);
  return {text.tokenizer,
          info.labels,
          given.prefix.value_or(is_usual ? text.text.prefix.value_or("") : ""),
          given.max_length.value_or(std::clamp<int64_t>(length, 1, info.context)),
          info.pad_id,
          info.decoder_start_id};
}

Prompt TextModel::prompt_for(std::string_view words) const {
  return text_prompt(tokenizer, text.prefix.value_or("").append(words));
}

void TextModel::save(const Path& folder, const ProcessGroup& group) const {
  SavedModel saved = describe(*this);
  saved.weights = nn::values_of(saved.is_adapter ? nn::unfrozen_state(model) : model.state());
  CheckpointWriter(folder, group).save_model(saved);
}

}  // namespace impel
