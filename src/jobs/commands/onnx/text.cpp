#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "data/text/labels.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/data_files.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/onnx/jobs.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/commands/text/presets.h"

namespace impel {
namespace {

using data::TextTask;

const std::vector kWholeTextTasks{TextTask::Classify, TextTask::MultiLabel, TextTask::Regress};

Tokenizer tokenizer_for(const std::string& model, const std::string& named, HubOptions hub) {
  hub.files = ModelFiles::Tokenizer;
  return Tokenizer::load(named.empty() ? tokenizer_beside(model) : locate_model(named, hub));
}

struct ImportedText {
  std::shared_ptr<Imported> model;
  Tokenizer tokenizer;
  TextOptions usual;
  int64_t fixed_length = 0;

  ImportedText(const std::string& path, const std::string& tokenizer_name, const HubOptions& hub,
               const Notify& on_notice)
      : model(std::make_shared<Imported>(path, on_notice)),
        tokenizer(tokenizer_for(path, tokenizer_name, hub)),
        usual(parse_text_options(model->preprocessing, path)),
        fixed_length(model->sample().front()) {
    if (model->graph.info().inputs.size() == 1 && on_notice) {
      on_notice("the model takes no mask, so the padding of a batch has a part in its results");
    }
    model->graph.strip_softmax();
    const Tensor scores = trial();
    if (scores.rank() != 2) return;
    const bool is_single = scores.dim(1) == 1;
    if (usual.task.empty()) usual.task = model->likely_task(scores.dim(1));
    model->has_one_score = is_single && usual.task == "classify";
    model->settle_labels(model->has_one_score ? 2 : scores.dim(1));
  }

  [[nodiscard]] Tensor trial() const {
    const Tensor ids = zeros({1, 2}, DType::I32);
    return forward({ids, ones({1}, DType::I32), ids});
  }

  void check_has_scores() const {
    if (trial().rank() == 2) return;
    fail(
        "{}: gives results for each token, not scores for a text. Export it with a head that does.",
        model->source);
  }

  // From the ids, their lengths and their types. The inputs are known by transformers' names.
  [[nodiscard]] Tensor forward(const Tensors& fields) const {
    const int64_t length = std::max(fixed_length, fields[0].dim(1));
    const Dims after{0, length - fields[0].dim(1)};
    const Tensor mask = arange(length) < unsqueeze(fields[1], 1);
    Tensors inputs;
    bool has_ids = false;
    for (const OnnxPort& port : model->graph.info().inputs) {
      const auto has = [&](const char* word) { return port.name.find(word) != std::string::npos; };
      if (has("mask")) {
        inputs.push_back(cast(mask, port.dtype.value_or(DType::I64)));
      } else if (has("type") || has("segment")) {
        inputs.push_back(pad(fields[2], {0, 0}, after));
      } else if (has("position")) {
        inputs.push_back(broadcast_to(arange(length), mask.shape()));
      } else if (has("len") && port.shape && port.shape->size() == 1) {
        inputs.push_back(fields[1]);
      } else if (!std::exchange(has_ids, true)) {
        inputs.push_back(pad(fields[0], {0, 0}, after));
      } else {
        fail("{}: its input '{}' is no mask, type, position or length. Use 'impel run'.",
             model->source, port.name);
      }
    }
    const Tensor output = model->graph.forward(inputs).front();
    return output.rank() == 3 ? output : model->to_scores(output);
  }

  [[nodiscard]] data::Encoder encoder(const TextOptions& given) const {
    constexpr int64_t kUsualLength = 512;
    const int64_t length = given.max_length.value_or(
        fixed_length > 0 ? fixed_length : usual.max_length.value_or(kUsualLength));
    if (length < 1 || (fixed_length > 0 && length > fixed_length)) {
      fail("{}: --max-length cannot be {} for the input {}", model->source, length,
           to_string(model->graph.info().inputs.front()));
    }
    return {tokenizer, model->labels, given.prefix.value_or(usual.prefix.value_or("")), length,
            tokenizer.special_tokens().pad.value_or(0)};
  }

  [[nodiscard]] Task task(TextTask kind, const Emphasis& emphasis = {}) const {
    Task made = labelling_task(*model, scores_for(kind), emphasis);
    if (kind == TextTask::Classify) made.metrics.push_back(f1());
    made.forward = [self = *this](const Tensors& fields) { return self.forward(fields); };
    return made;
  }
};

}  // namespace

Path tokenizer_beside(const std::string& model) {
  // On the hub, exports lie in a folder "onnx" below their tokenizer.
  const Path folder =
      is_folder(model) ? Path(model) : std::filesystem::absolute(model).parent_path();
  for (const Path& place : {folder, folder.filename() == "onnx" ? folder.parent_path() : folder}) {
    if (is_file(place / "tokenizer.json")) return place;
  }
  fail("{}: takes token ids, and has no tokenizer.json beside it. Name one with --tokenizer.",
       model);
}

Course onnx_text_course(const TrainJob& job) {
  ImportedText text(job.model, job.tokenizer, job.hub, job.on_notice);
  text.check_has_scores();
  const Corpora corpora = read_corpora(job, wish_for(kWholeTextTasks, job.text, text.usual));
  const data::Corpus& corpus = corpora.train;
  const std::vector<std::string> labels =
      job.labels.empty() ? data::find_labels(corpus) : job.labels;
  text.model->has_one_score = text.model->has_one_score && corpus.task == TextTask::Classify;
  text.model->settle_labels(text.trial().dim(1));
  text.model->adapt(job, scores_for(corpus.task), labels, !data::to_number(labels.front()));

  const data::Encoder encoder = text.encoder(job.text);
  const auto [split, truncated] = encode_corpora(job, corpora, encoder);
  const TextOptions options{std::string(name_of(corpus.task)), corpus.text, corpus.target,
                            encoder.prefix, encoder.max_length};
  const int64_t classes = corpus.task == TextTask::Regress ? 0 : std::ssize(encoder.labels);
  return {.model = text.model,
          .task = text.task(corpus.task, emphasis_of(job, *split.train, classes, 0)),
          .data = split,
          .recipe = tuning_recipe({.is_adapted = job.lora || job.freeze}),
          .new_head = text.model->new_head,
          .description = text.model->describe({.labels = encoder.labels,
                                               .preprocessing = to_json(options),
                                               .files = text.tokenizer.files()}),
          .setup = {.architecture = "onnx",
                    .task = options.task,
                    .samples = describe_samples(corpus, encoder),
                    .labels = encoder.labels,
                    .held_out = !corpora.validation,
                    .truncated = truncated},
          .tokenizer = text.tokenizer};
}

Evaluation eval_onnx_text(const EvalJob& job) {
  const ImportedText text(job.model, job.tokenizer, job.hub, job.on_notice);
  text.check_has_scores();
  text.model->settle_labels(std::ssize(text.model->labels), job.labels);
  const data::Corpus corpus = data::read_corpus(
      data_to_score(job.data), wish_for({data::parse_task(text.usual.task)}, job.text, text.usual));
  const data::Encoder encoder = text.encoder(job.text);
  const data::Encoded encoded = data::encode(corpus, encoder);
  note_truncated(job.on_notice, encoded.truncated, encoded.data.train->size(), encoder.max_length);
  Evaluation evaluation =
      evaluate(*text.model, text.task(corpus.task), encoded.data.train, job.options);
  evaluation.labels = encoder.labels;
  return evaluation;
}

TextReader onnx_text_reader(const PredictJob& job) {
  const ImportedText text(job.model, job.tokenizer, job.hub, job.on_notice);
  const bool has_scores = text.trial().rank() == 2;
  if (!job.embed) text.check_has_scores();
  const std::string& name = text.model->graph.info().outputs.front().name;
  if (job.embed && has_scores && name.find("embed") == std::string::npos) {
    fail("{}: gives scores, and no embeddings", job.model);
  }
  if (has_scores) text.model->settle_labels(std::ssize(text.model->labels), job.labels);
  TextReader reader{.encoder = text.encoder(job.text),
                    .usual = text.usual,
                    .ignores_padding = text.model->graph.info().inputs.size() > 1};
  reader.forward = [=](const Tensors& fields) {
    Tensor output = text.forward(fields);
    if (has_scores) return output;
    const Tensor kept = unsqueeze(arange(output.dim(1)) < unsqueeze(fields[1], 1), 2);
    return sum(where(kept, output, 0), 1) / unsqueeze(fields[1], 1);
  };
  reader.read = [text, embeds = job.embed](std::span<const float> outputs, std::string_view,
                                           const Encoding&) {
    if (embeds) {
      return Prediction{.kind = Prediction::Kind::Embedding,
                        .values = {outputs.begin(), outputs.end()}};
    }
    return interpret(outputs, text.model->labels, scores_for(data::parse_task(text.usual.task)));
  };
  return reader;
}

}  // namespace impel
