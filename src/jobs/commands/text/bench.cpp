#include "base/fail.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/subject.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/commands/text/presets.h"
#include "jobs/running.h"
#include "models/language/decoder.h"

namespace impel {
namespace {

constexpr int64_t kBenchLength = 128;

// An encoder sorts texts into two classes.
LanguageModel model_for(const BenchJob& job) {
  const Preset* preset = is_built_in(job.model) ? find_preset(job.model) : nullptr;
  LanguageModelOptions options{.hub = job.hub};
  const TransformerKind structure =
      preset != nullptr ? preset->structure : language::peek(job.model, job.hub).structure;
  if (structure == TransformerKind::Encoder)
    options = {HeadKind::Sequence, {"0", "1"}, {}, job.hub};
  if (preset == nullptr) return LanguageModel::load(job.model, options);
  return LanguageModel::from_config(untrained_config(*preset), options);
}

}  // namespace

Subject text_subject(const BenchJob& job) {
  if (job.image_size) fail("{}: takes text, which has no image size", job.model);
  const auto model = std::make_shared<LanguageModel>(model_for(job));
  if (job.quantize) model->quantize(*job.quantize);
  const LanguageModelInfo& info = model->info();
  if (info.weight_format && job.mode == "train") {
    fail("{}: cannot be trained once it is quantised. Use --mode infer or decode.", job.model);
  }
  const bool decodes = job.mode == "decode";
  if (decodes && info.head != HeadKind::NextToken)
    fail("{}: is an encoder, which does not decode", job.model);
  const int64_t length = job.length.value_or(std::min(kBenchLength, info.context));
  if (length < 1 || length > info.context) {
    fail("--seq-len must be from 1 to the model's context of {}, not {}", info.context, length);
  }
  const int64_t samples = job.batch_size.value_or(decodes ? 1 : 4);
  const auto ids = [&] {
    return cast(random_integers({samples, length}, 0, info.vocabulary), DType::I32);
  };
  Tensors batch{ids()};
  if (info.structure == TransformerKind::EncoderDecoder) batch.push_back(ids());
  batch.push_back(info.head == HeadKind::Sequence ? random_integers({samples}, 0, 2) : ids());
  const auto forward = [&network = *model](const Tensors& inputs) {
    return network.forward(
        {.ids = inputs[0], .decoder_ids = inputs.size() > 1 ? inputs[1] : Tensor()});
  };
  return {model,
          {.forward = forward},
          std::make_unique<nn::AdamW>(model->parameters(), nn::AdamWOptions{.learning_rate = 1e-4}),
          batch};
}

// The cache stays full, so each step costs what the last token of a text of that length does.
Step decoding_step(const Subject& subject, const CompileOptions& options) {
  const Tensor& ids = subject.batch[0];
  const int64_t rows = ids.dim(0);
  const auto decoder = std::make_shared<language::Decoder>(
      language::Model::of(dynamic_cast<const LanguageModel&>(*subject.model)),
      language::DecoderShape{rows, 1, ids.dim(1), ids.dim(1), ids.dim(1)}, options);
  // The prompt goes through the same arena first.
  ProgramInfo program = decoder->plan_step();
  const ProgramInfo start = decoder->plan_start();
  program.arena_bytes = std::max(program.arena_bytes, start.arena_bytes);
  program.peak_live_bytes = std::max(program.peak_live_bytes, start.peak_live_bytes);
  return {std::move(program), [=, started = false]() mutable {
            if (!std::exchange(started, true)) {
              std::ignore = decoder->start(ids, full({rows}, ids.dim(1), DType::I32));
            }
            const std::vector<int32_t> next(rows, 1);
            std::ignore = decoder->step(next, next).bytes();
          }};
}

}  // namespace impel
