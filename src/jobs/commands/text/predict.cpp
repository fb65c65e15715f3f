// Labelling and embedding lines of text.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/sequences.h"
#include "data/text/columns.h"
#include "impel/onnx.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/onnx/jobs.h"
#include "jobs/commands/predictor.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/commands/text/readout.h"
#include "jobs/running.h"
#include "models/language/model.h"

namespace impel {
namespace {

constexpr int64_t kUsualBatchSize = 32;
// So many texts are sorted by length together, and then answered in their own order.
constexpr size_t kTextsAtOnce = 1024;

data::Corpus read_texts(const Path& path, const data::Wish& wish) {
  data::Corpus corpus{.name = path.string()};
  if (!data::is_named_as_table(path) && wish.given.text.empty()) {
    const auto file = std::make_shared<data::TextFile>(path);
    corpus.owners = {file};
    for (const std::string_view line : file->lines()) {
      corpus.examples.push_back({std::ssize(corpus.examples) + 1, {line}});
    }
    if (corpus.examples.empty()) fail("{}: is empty", corpus.name);
    return corpus;
  }
  const auto table = std::make_shared<data::Table>(data::read_text_table(path, wish));
  corpus.owners = {table};
  const std::vector<size_t> columns = data::find_texts(*table, wish);
  for (const data::Row& row : table->rows) {
    data::Example& example = corpus.examples.emplace_back(data::Example{row.line});
    for (const size_t column : columns) example.texts.push_back(data::text_in(*table, row, column));
  }
  return corpus;
}

std::vector<data::Corpus> read_inputs(const PredictInputs& inputs, const PredictJob& job,
                                      const TextOptions& usual) {
  std::vector<data::Corpus> corpora{{.name = "the texts"}};
  for (const std::string& text : inputs.texts) {
    corpora[0].examples.push_back({std::ssize(corpora[0].examples) + 1, {text}});
  }
  for (const Path& path : inputs.files) {
    try {
      corpora.push_back(read_texts(path, {.given = job.text, .usual_text = usual.text}));
    } catch (const Error& error) {
      pass_over(job, error);
    }
  }
  return corpora;
}

TextModel load_for_prediction(const PredictJob& job) {
  refuse_untrained(job.model);
  const LanguageModelInfo info = language::peek(job.model, job.hub);
  if (info.head == HeadKind::NextToken)
    fail("{0}: writes text, so use 'impel generate {0}'", job.model);
  LanguageModelOptions options{.hub = job.hub};
  if ((job.embed || info.labels.empty()) && !info.is_adapted) options.head = HeadKind::None;
  TextModel text = load_text_model(job.model, options);
  text.model.merge_lora();
  return text;
}

class TextPredictor final : public Predictor {
 public:
  explicit TextPredictor(const PredictJob& job)
      : job_(job),
        batch_size_(batch_size_of(job.options, kUsualBatchSize)),
        reader_(text_reader(job)) {}

  void run(const PredictInputs& inputs, Seat& seat, const OnPrediction& on_prediction) override;

 private:
  [[nodiscard]] Encoding encode(const data::Corpus& corpus, const data::Example& example) const;
  [[nodiscard]] Compiled<Tensor> compiled(const CompileOptions& options) const {
    return compile(reader_.forward, options);
  }
  [[nodiscard]] std::vector<Prediction> predict(const data::Corpus& corpus,
                                                std::span<const data::Example> examples,
                                                const Compiled<Tensor>& forward);

  const PredictJob& job_;
  int64_t batch_size_;
  TextReader reader_;
  std::optional<Compiled<Tensor>> forward_;
};

Encoding TextPredictor::encode(const data::Corpus& corpus, const data::Example& example) const try {
  return reader_.encode(example.texts);
} catch (const Error& error) {
  fail("{}: {}", corpus.place_of(example), error.what());
}

std::vector<Prediction> TextPredictor::predict(const data::Corpus& corpus,
                                               std::span<const data::Example> examples,
                                               const Compiled<Tensor>& forward) {
  std::vector<Encoding> encodings;
  encodings.reserve(examples.size());
  for (const data::Example& example : examples) encodings.push_back(encode(corpus, example));
  std::vector<size_t> order(examples.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, {}, [&](size_t i) { return encodings[i].ids.size(); });

  std::vector<Prediction> predictions(examples.size());
  for (size_t first = 0; first < order.size(); first += batch_size_) {
    check_cancelled(job_.options);
    const auto batch =
        std::span(order).subspan(first, std::min<size_t>(batch_size_, order.size() - first));
    std::vector<const Encoding*> members;
    for (const size_t i : batch) members.push_back(&encodings[i]);
    const std::vector<float> outputs = forward(reader_.batch_of(members)).to_vector();
    const size_t each = outputs.size() / batch.size();
    for (size_t row = 0; row < batch.size(); ++row) {
      const std::vector<std::string_view>& texts = examples[batch[row]].texts;
      Prediction& prediction = predictions[batch[row]] = reader_.predict(
          std::span(outputs).subspan(row * each, each), texts[0], encodings[batch[row]]);
      prediction.input =
          texts.size() == 1 ? std::string(texts[0]) : fmt::format("{}\t{}", texts[0], texts[1]);
    }
  }
  return predictions;
}

void TextPredictor::run(const PredictInputs& inputs, Seat& seat,
                        const OnPrediction& on_prediction) {
  const std::vector<data::Corpus> corpora = read_inputs(inputs, job_, reader_.usual);
  int64_t texts = 0;
  int64_t bytes = 0;
  for (const data::Corpus& corpus : corpora) {
    texts += std::ssize(corpus.examples);
    for (const data::Example& example : corpus.examples) bytes += std::ssize(example.texts[0]);
  }
  if (texts == 0) return;
  const int64_t max_length = reader_.encoder.max_length;
  const CompileOptions& options = seat.take([&](const CompileOptions& candidate) {
    constexpr int64_t kBytesInAToken = 4;
    const TensorType ids{DType::I32,
                         {data::bucket_for(bytes / texts / kBytesInAToken + 2, max_length)}};
    const auto types = batch_types({ids, {DType::I32, {}}, ids}, std::min(texts, batch_size_));
    const ProgramInfo program = compiled(candidate).plan(types);
    const int64_t in = total_bytes(types);
    return Workload{{{program, ceil_div(texts, batch_size_), in, program.argument_bytes - in}}};
  });
  const UseDevice host(host_of(options.device.value()));
  if (!forward_) forward_ = compiled(packing(options, texts / batch_size_));
  int64_t truncated = 0;
  for (const data::Corpus& corpus : corpora) {
    for (std::span<const data::Example> rest = corpus.examples; !rest.empty();) {
      const auto some = rest.first(std::min(rest.size(), kTextsAtOnce));
      for (const Prediction& prediction : predict(corpus, some, *forward_)) {
        truncated += prediction.truncated ? 1 : 0;
        on_prediction(prediction);
      }
      rest = rest.subspan(some.size());
    }
  }
  note_truncated(job_.on_notice, truncated, texts, max_length);
}

}  // namespace

Encoding TextReader::encode(std::span<const std::string_view> texts) const {
  const EncodeOptions options{.places = wants_places, .max_length = encoder.max_length};
  const std::string before = encoder.prefix + lead;
  const std::string first = before + std::string(texts[0]);
  Encoding encoding = texts.size() == 1 ? encoder.tokenizer.encode(first, options)
                                        : encoder.tokenizer.encode_pair(first, texts[1], options);
  if (encoding.ids.empty()) fail("the text has no tokens");
  for (TokenPlace& place : encoding.places) {
    place.begin = std::max<int64_t>(place.begin - std::ssize(before), 0);
    place.end = std::max<int64_t>(place.end - std::ssize(before), 0);
  }
  return encoding;
}

Tensors TextReader::batch_of(std::span<const Encoding* const> encodings) const {
  std::vector<std::span<const int32_t>> ids;
  std::vector<std::span<const int32_t>> types;
  for (const Encoding* encoding : encodings) {
    ids.emplace_back(encoding->ids);
    types.emplace_back(encoding->type_ids);
  }
  Tensors inputs = data::pad_rows(ids, encoder.pad_id, encoder.max_length);
  inputs.push_back(data::pad_rows(types, 0, encoder.max_length).front());
  return inputs;
}

Prediction TextReader::predict(std::span<const float> outputs, std::string_view text,
                               const Encoding& encoding) const {
  Prediction prediction = read(outputs, text, encoding);
  prediction.truncated = encoding.cut[0] + encoding.cut[1] > 0;
  return prediction;
}

TextReader text_reader(const PredictJob& job) {
  if (is_onnx_model(job.model)) return onnx_text_reader(job);
  const auto text = std::make_shared<const TextModel>(load_for_prediction(job));
  const LanguageModelInfo& info = text->model.info();
  const Readout readout(*text, job.embed || info.labels.empty());
  const std::string& task = text->text.task;
  data::Encoder encoder = encoder_for(
      *text, job.text, task.empty() ? data::TextTask::Classify : data::parse_task(task));
  if (!job.text.max_length) encoder.max_length = readout.length().value_or(encoder.max_length);
  return {encoder,
          text->text,
          readout.lead(),
          info.head == HeadKind::Token,
          [text, readout](const Tensors& batch) { return readout.forward(batch); },
          std::bind_front(&Readout::read, readout)};
}

std::unique_ptr<Predictor> text_predictor(const PredictJob& job) {
  return std::make_unique<TextPredictor>(job);
}

}  // namespace impel
