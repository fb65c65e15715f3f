// The commands' work for language models, and what they share.
#pragma once
#include "data/text/encode.h"
#include "jobs/commands/course.h"
#include "jobs/commands/objective.h"

namespace impel {

[[nodiscard]] Evaluation eval_text(const EvalJob& job);

/// What `predict` needs of a model that reads whole texts. It keeps that model alive.
struct TextReader {
  data::Encoder encoder;
  TextOptions usual;
  std::string lead;           ///< Goes before each text, after the prefix.
  bool wants_places = false;  ///< Of the tokens in the text.
  /// From the ids, their lengths and their types.
  std::function<Tensor(const Tensors&)> forward;
  /// From one text's part of that.
  std::function<Prediction(std::span<const float>, std::string_view, const Encoding&)> read;
  bool ignores_padding = true;

  /// Of a text, or of a pair.
  [[nodiscard]] Encoding encode(std::span<const std::string_view> texts) const;
  /// For `forward`.
  [[nodiscard]] Tensors batch_of(std::span<const Encoding* const> encodings) const;
  /// What `read` gives, marked if the text was cut.
  [[nodiscard]] Prediction predict(std::span<const float> outputs, std::string_view text,
                                   const Encoding& encoding) const;
};

[[nodiscard]] TextReader text_reader(const PredictJob& job);

// In course.cpp.

struct Corpora {
  data::Corpus train;
  std::optional<data::Corpus> validation;
};

[[nodiscard]] Corpora read_corpora(const TrainJob& job, const data::Wish& wish);
/// Holds a part out if need be, and tells of what is lost.
[[nodiscard]] data::Encoded encode_corpora(const TrainJob& job, const Corpora& corpora,
                                           const data::Encoder& encoder);

// In samples.cpp.

/// What a model that writes makes of the start of a few of `data`'s samples.
[[nodiscard]] std::vector<Exhibit> write_samples(TextModel& text, const Dataset& data,
                                                 const Execution& execution);

// In text_model.cpp.

[[nodiscard]] std::string to_json(const TextOptions& options);
[[nodiscard]] TextOptions parse_text_options(std::string_view json, const std::string& source);
/// What the folder's impel.json says of its texts, if it has one.
[[nodiscard]] TextOptions read_text_options(const Path& folder);
/// The model's own description, with its tokenizer and its options.
[[nodiscard]] SavedModel describe(const TextModel& text);
/// Throws `Error` if the tokenizer has ids that the model lacks.
void check_tokenizer(const TextModel& text);

/// The options that the user gives go before those that the model was trained with.
[[nodiscard]] data::Wish wish_for(std::vector<data::TextTask> tasks, const TextOptions& given,
                                  const TextOptions& usual);
[[nodiscard]] data::Encoder encoder_for(const TextModel& text, const TextOptions& given,
                                        data::TextTask task);

// In notices.cpp.

void note_truncated(const Notify& notify, int64_t truncated, int64_t texts, int64_t length);

/// Of lines that were passed over, and of a text that the tokenizer knows little of.
void note_losses(const Notify& notify, const data::Corpus& corpus, const Dataset& encoded,
                 const Tokenizer& tokenizer);
/// Such as "'review' in 2 classes by 'label': 'bad', 'good'".
[[nodiscard]] std::string describe_samples(const data::Corpus& corpus,
                                           const data::Encoder& encoder);

// In tasks.cpp.

[[nodiscard]] std::vector<data::TextTask> tasks_for(TransformerKind structure);
/// Those that it can do with the head that it has.
[[nodiscard]] std::vector<data::TextTask> tasks_for(const LanguageModelInfo& info);
[[nodiscard]] HeadKind head_for(data::TextTask task);
[[nodiscard]] ScoreKind scores_for(data::TextTask task);

/// For the fields that `data::encode` gives. `text` must outlive it.
[[nodiscard]] Task task_for(const TextModel& text, data::TextTask task,
                            const Emphasis& emphasis = {});

/// Translates `examples`, and adds "bleu" and "exact_match" to `evaluation`, unless it is
/// cancelled.
void score_translations(TextModel& text, const data::Encoder& encoder,
                        std::span<const data::Example> examples, GenerateOptions options,
                        Evaluation& evaluation);

}  // namespace impel
