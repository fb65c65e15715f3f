#include "base/fail.h"
#include "jobs/commands/data_files.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/placement.h"

namespace impel {

Evaluation eval_text(const EvalJob& job) {
  TextModel text = load_text_model(job.model, {.hub = job.hub, .on_notice = job.on_notice});
  const LanguageModelInfo& info = text.model.info();
  if (info.head == HeadKind::None) fail("{}: has no head, so there is nothing to score", job.model);
  const data::Corpus corpus =
      data::read_corpus(data_to_score(job.data), wish_for(tasks_for(info), job.text, text.text));
  if (job.beams != 1 && corpus.task != data::TextTask::Translate)
    fail("--beams is for translation");
  const data::Encoder encoder = encoder_for(text, job.text, corpus.task);
  const data::Encoded encoded = data::encode(corpus, encoder);
  if (job.on_notice) {
    job.on_notice(fmt::format("data    {}: {}", corpus.name, describe_samples(corpus, encoder)));
  }
  note_losses(job.on_notice, corpus, *encoded.data.train, text.tokenizer);
  note_truncated(job.on_notice, encoded.truncated, encoded.data.train->size(), encoder.max_length);

  EvaluateOptions options = job.options;
  if (!options.batch_size) options.batch_size = info.structure == TransformerKind::Decoder ? 8 : 32;
  Placement placement;
  options.execution.on_placed = [&](const Placement& chosen) {
    placement = chosen;
    if (job.options.execution.on_placed) job.options.execution.on_placed(chosen);
  };
  Evaluation evaluation =
      evaluate(text.model, task_for(text, corpus.task), encoded.data.train, options);
  evaluation.labels = info.labels;
  if (corpus.task == data::TextTask::Translate) {
    GenerateOptions writing;
    writing.beams = job.beams;
    writing.batch_size = options.batch_size;
    writing.execution = execution_on(placement, options.execution);
    writing.cancelled = options.cancelled;
    score_translations(text, encoder, corpus.examples, writing, evaluation);
    if (!evaluation.metrics.contains("bleu")) fail<Cancelled>("stopped while translating");
  }
  return evaluation;
}

}  // namespace impel
