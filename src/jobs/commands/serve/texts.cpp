// Serving models that read texts, and those that write them.
#include "base/fail.h"
#include "impel/ops.h"
#include "jobs/commands/serve/fields.h"
#include "jobs/commands/serve/service.h"
#include "jobs/commands/serve/writer.h"
#include "jobs/commands/text/jobs.h"

namespace impel::serve {
namespace {

using Texts = std::vector<std::string>;

class ReaderService final : public Service {
 public:
  ReaderService(const ServeJob& job, Queue& queue)
      : reader_(text_reader({.model = job.model,
                             .text = {.max_length = job.max_length},
                             .embed = job.embed,
                             .hub = job.hub,
                             .on_notice = job.on_notice})) {
    const std::array<std::string_view, 1> text{"a"};
    const Encoding encoding = reader_.encode(text);
    const Tensors example = reader_.batch_of(std::array{&encoding});
    const Batcher& batcher = batcher_.emplace(
        job, queue, reader_.ignores_padding ? Sharing::Padding : Sharing::Alike,
        [this](const Tensors& batch) { return Tensors{cast(reader_.forward(batch), DType::F32)}; },
        example);
    const Prediction prediction =
        reader_.read(batcher.run_now(example)[0].to_vector(), text[0], encoding);
    embeds_ = prediction.kind == Prediction::Kind::Embedding;
    inputs = {{"text", kStrings, {-1}}, {"text_pair", kStrings, {-1}, true}};
    outputs = ports_for(prediction);
  }

  void work() override { batcher_.value().work(); }

  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& /*parameters*/) const override {
    const Array* const pairs = find_array(arrays, "text_pair");
    return arrays_of(read(request, find_array(arrays, "text")->texts(),
                          pairs == nullptr ? Texts{} : pairs->texts())
                         .predictions);
  }

  [[nodiscard]] Json predict(const http::Request& request, std::string_view body) const override {
    const Json json = is_json(request) ? parse_json_object(body, "the body") : Json{{"text", body}};
    return json_for(
        read(request, texts_field(json, "text"), texts_field(json, "text_pair")).predictions);
  }

  [[nodiscard]] Embeddings embed(const http::Request& request, const Texts& texts) const override {
    if (!embeds_) return Service::embed(request, texts);
    auto [predictions, encodings] = read(request, texts, {});
    Embeddings all;
    for (Prediction& each : predictions) all.vectors.push_back(std::move(each.values));
    for (const Encoding& each : encodings) all.tokens += std::ssize(each.ids);
    return all;
  }

 private:
  struct Reading {
    std::vector<Prediction> predictions;
    std::vector<Encoding> encodings;
  };

  [[nodiscard]] Reading read(const http::Request& request, const Texts& texts,
                             const Texts& pairs) const {
    constexpr size_t kMostTexts = 2048;
    if (texts.empty() || texts.size() > kMostTexts) {
      fail("a request must have from 1 to {} texts, not {}", kMostTexts, texts.size());
    }
    if (!pairs.empty() && pairs.size() != texts.size()) {
      fail("'text' has {} texts, but 'text_pair' has {}", texts.size(), pairs.size());
    }
    Reading reading;
    Inputs samples;
    for (size_t i = 0; i < texts.size(); ++i) {
      const DecodingTurn turn;
      std::vector<std::string_view> parts{texts[i]};
      if (!pairs.empty()) parts.emplace_back(pairs[i]);
      const Encoding& encoding = reading.encodings.emplace_back(reader_.encode(parts));
      samples.add(reader_.batch_of(std::array{&encoding}));
    }
    for (const Tensors& each : batcher_.value().answer(request, std::move(samples))) {
      const size_t i = reading.predictions.size();
      reading.predictions.push_back(
          reader_.predict(each[0].to_vector(), texts[i], reading.encodings[i]));
    }
    return reading;
  }

  TextReader reader_;
  std::optional<Batcher> batcher_;
  bool embeds_ = false;
};

class WriterService final : public Service {
 public:
  WriterService(const ServeJob& job, Queue& queue) : writer_(job, queue) {
    inputs = outputs = {{"text", kStrings, {-1}}};
  }

  void work() override { writer_.work(); }
  [[nodiscard]] const Writer& writer() const override { return writer_; }

  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& parameters) const override {
    Texts texts = arrays[0].texts();
    const auto ticket =
        writer_.order(request, writer_.prompts_for(texts), generate_options(parameters));
    while (ticket->next()) {
    }
    for (size_t i = 0; i < texts.size(); ++i) texts[i] = ticket->part<Draft>(i).result.text;
    return {Array::of("text", texts)};
  }

  [[nodiscard]] Json predict(const http::Request& /*request*/,
                             std::string_view /*body*/) const override {
    fail("this model writes text. Use /v1/completions or /v1/chat/completions.");
  }

 private:
  Writer writer_;
};

}  // namespace

std::unique_ptr<Service> open_reader(const ServeJob& job, Queue& queue) {
  return std::make_unique<ReaderService>(job, queue);
}

std::unique_ptr<Service> open_writer(const ServeJob& job, Queue& queue) {
  return std::make_unique<WriterService>(job, queue);
}

}  // namespace impel::serve
