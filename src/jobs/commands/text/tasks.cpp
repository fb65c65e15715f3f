// What each task on text learns, and how it is scored.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "data/sequences.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/text/jobs.h"

namespace impel {
namespace {

using data::kIgnored;
using data::TextTask;

constexpr double kMaskedShare = 0.15;

// BERT's masking. Each text has a fixed share of its tokens chosen, so that only those places need
// scores. Gives the ids, the lengths, the places and their labels.
Tensors mask_tokens(const Tensors& batch, int32_t mask_id, int32_t vocabulary) {
  const Tensor& ids = batch[0];
  const Tensor may_choose = batch[2] != kIgnored;
  const auto most = static_cast<int64_t>(std::ceil(kMaskedShare * static_cast<double>(ids.dim(1))));
  const Tensor turn = where(may_choose, uniform_by_sample(ids.shape()), 2);
  const Tensor places = top_k(turn, most, 1, false).indices;
  const Tensor counted = arange(most) < maximum(round(sum(may_choose, 1, true) * kMaskedShare), 1);
  const Tensor labels = where(counted, gather(batch[2], places, 1), kIgnored);
  const Tensor chosen =
      scatter_add(zeros(ids.shape()), places, cast(labels != kIgnored, DType::F32), 1) > 0;

  const Tensor fate = uniform_by_sample(ids.shape());
  const Tensor another =
      minimum(cast(uniform_by_sample(ids.shape()) * vocabulary, DType::I32), vocabulary - 1);
  const Tensor replacement = where(fate < 0.8, mask_id, where(fate < 0.9, another, ids));
  return {where(chosen, replacement, ids), batch[1], places, labels};
}

bool marks_entities(const std::vector<std::string>& tags) {
  return std::ranges::all_of(
      tags, [](const std::string& tag) { return tag == "O" || (tag.size() > 2 && tag[1] == '-'); });
}

}  // namespace

std::vector<TextTask> tasks_for(TransformerKind structure) {
  using enum TextTask;
  if (structure == TransformerKind::Encoder) return {Classify, MultiLabel, Regress, Tag, Mask};
  return structure == TransformerKind::Decoder ? std::vector{Continue, Answer}
                                               : std::vector{Translate};
}

std::vector<TextTask> tasks_for(const LanguageModelInfo& info) {
  std::vector<TextTask> tasks = tasks_for(info.structure);
  std::erase_if(tasks, [&](TextTask task) {
    return head_for(task) != info.head ||
           (info.head == HeadKind::Sequence && scores_for(task) != info.scores);
  });
  return tasks;
}

HeadKind head_for(TextTask task) {
  if (labels_whole_texts(task)) return HeadKind::Sequence;
  if (task == TextTask::Tag) return HeadKind::Token;
  return task == TextTask::Mask ? HeadKind::MaskedToken : HeadKind::NextToken;
}

ScoreKind scores_for(TextTask task) {
  if (task == TextTask::Regress) return ScoreKind::Numbers;
  return task == TextTask::MultiLabel ? ScoreKind::ManyLabels : ScoreKind::OneLabel;
}

Task task_for(const TextModel& text, TextTask kind, const Emphasis& emphasis) {
  const LanguageModel& model = text.model;
  Task task = labelling_task(model, scores_for(kind), emphasis);
  task.confusion = kind == TextTask::Classify || kind == TextTask::Tag;
  Tensor TextInputs::* third = &TextInputs::types;
  if (kind == TextTask::Tag && marks_entities(model.info().labels)) {
    task.metrics.insert(task.metrics.begin(), entity_f1(model.info().labels));
  } else if (kind == TextTask::Classify || kind == TextTask::Tag) {
    task.metrics.push_back(f1());
  } else if (kind == TextTask::Mask) {
    const std::optional<int32_t> mask = text.tokenizer.special_tokens().mask;
    if (!mask) fail("the tokenizer has no mask token, which the task mask needs");
    task.prepare = [id = *mask, size = text.tokenizer.size()](const Tensors& batch) {
      return mask_tokens(batch, id, size);
    };
    task.metrics.insert(task.metrics.begin(), perplexity());
    third = &TextInputs::places;
  } else if (writes(kind)) {
    task.metrics = {perplexity()};
    third = &TextInputs::decoder_ids;
  }
  task.forward = [&model, third](const Tensors& fields) {
    TextInputs inputs{fields[0], fields[1]};
    if (fields.size() > 2) inputs.*third = fields[2];
    return model.forward(inputs);
  };
  return task;
}

void score_translations(TextModel& text, const data::Encoder& encoder,
                        std::span<const data::Example> examples, GenerateOptions options,
                        Evaluation& evaluation) {
  std::vector<Prompt> prompts;
  std::vector<std::string> references;
  int64_t longest = 0;
  for (const data::Example& example : examples) {
    const std::string source = encoder.prefix + std::string(example.texts[0]);
    prompts.push_back({text.tokenizer.encode(source, {.max_length = encoder.max_length}).ids});
    references.emplace_back(data::trimmed(example.texts[1]));
    longest = std::max(longest, std::ssize(prompts.back().ids));
  }
  // A poor model may never end its texts.
  options.max_tokens = std::min(encoder.max_length, std::max<int64_t>(2 * longest, 64));
  options.ignore_generation_config = true;
  std::vector<std::string> translations;
  double same = 0;
  for (const Generation& each : generate(text.model, text.tokenizer, prompts, options)) {
    if (each.reason == StopReason::Cancelled) return;
    same += data::trimmed(each.text) == references[translations.size()] ? 1 : 0;
    translations.push_back(each.text);
  }
  evaluation.metrics["bleu"] = bleu(translations, references);
  evaluation.metrics["exact_match"] = same / static_cast<double>(examples.size());
}

}  // namespace impel
