// Transformers for text, in Hugging Face's layout. Link `impel::language`; docs/language.md is the
// guide.
#pragma once
#include <filesystem>
#include <memory>
#include <optional>

#include "impel/checkpoint.h"
#include "impel/hub.h"
#include "impel/nn/lora.h"
#include "impel/nn/quantize.h"

namespace impel {

/// What a model makes of its last hidden states, and so what `forward` gives.
enum class HeadKind : uint8_t {
  None,         ///< Those states, [batch, length, width].
  Sequence,     ///< Scores for the whole text, [batch, labels].
  Token,        ///< Scores for each token, [batch, length, labels].
  MaskedToken,  ///< Scores for the token that belongs in each place, [batch, length, vocabulary].
  NextToken,    ///< Scores for the token that follows each, [batch, length, vocabulary].
};

/// An encoder, such as BERT, takes any head but `NextToken`, and the others take only that.
enum class TransformerKind : uint8_t { Encoder, Decoder, EncoderDecoder };

/// What the scores of a `Sequence` head stand for.
enum class ScoreKind : uint8_t { OneLabel, ManyLabels, Numbers };

/// Integer tensors. Texts are padded at the end, and what is given for padding means nothing.
struct TextInputs {
  Tensor ids;               ///< [batch, length].
  Tensor lengths = {};      ///< [batch]: how many of the ids are not padding. By default all.
  Tensor types = {};        ///< [batch, length]: which text of a pair each is in. By default 0.
  Tensor decoder_ids = {};  ///< [batch, answer length], for an encoder-decoder alone.
  Tensor places = {};       ///< [batch, count]: the only places to give results for, if not all.
};

struct LanguageModelInfo {
  std::string family;  ///< The config's "model_type".
  TransformerKind structure = TransformerKind::Encoder;
  HeadKind head = HeadKind::None;
  std::vector<std::string> labels;  ///< Of a `Sequence` or `Token` head.
  ScoreKind scores = ScoreKind::OneLabel;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t context = 0;           ///< The most tokens in a text.
  int32_t pad_id = 0;            ///< What to pad with.
  int32_t decoder_start_id = 0;  ///< The first of `decoder_ids`.
  /// Where its files are, the tokenizer's among them. Empty unless it was loaded.
  std::filesystem::path folder;
  bool is_adapted = false;  ///< Whether it has a LoRA adapter that is not merged.
  std::optional<nn::WeightFormat> weight_format;  ///< If it is quantised.
};

struct LanguageModelOptions {
  /// By default, the one that the config's "architectures" names. If the checkpoint lacks it, it
  /// gets random weights, with a notice.
  std::optional<HeadKind> head;
  /// By default, the config's. A head that was trained for other labels is replaced.
  std::vector<std::string> labels;
  std::optional<ScoreKind> scores;
  HubOptions hub;
  Notify on_notice;
};

namespace language {
struct Model;
}

/// BERT, DistilBERT, RoBERTa, GPT-2, Llama, Qwen2, T5 or M2M100, with transformers' results and
/// parameter names.
class LanguageModel final : public nn::Module {
 public:
  /// Opens a folder or a hub id, of a whole model or of a PEFT adapter. It is not in training mode.
  /// Throws `Error`, naming it, for a weight that is missing or misshapen, and for an option of the
  /// config that would change the result and that Impel lacks.
  [[nodiscard]] static LanguageModel load(std::string_view model,
                                          const LanguageModelOptions& options = {});

  /// With random weights, from the text of a config.json.
  [[nodiscard]] static LanguageModel from_config(std::string_view json,
                                                 const LanguageModelOptions& options = {});

  LanguageModel(LanguageModel&&) noexcept;
  LanguageModel& operator=(LanguageModel&&) noexcept;
  ~LanguageModel() override;

  void visit(nn::Visitor& visitor) override;

  /// Throws `Error` for texts that are longer than the context.
  [[nodiscard]] Tensor forward(const TextInputs& inputs) const;

  [[nodiscard]] const LanguageModelInfo& info() const;

  /// As `nn::add_lora`, but the targets are by default all linear layers outside the head, and a
  /// head with labels stays trainable. From then on, only the adapter is saved.
  void add_lora(nn::LoraOptions options = {});
  /// Makes it a whole model again. Without an adapter, it does nothing.
  void merge_lora();

  /// As `nn::quantize`, after `merge_lora`. It can then be run and saved, but not trained, and only
  /// Impel opens its folder.
  void quantize(nn::WeightFormat format);

  /// For `CheckpointOptions::description`. Add the tokenizer's files to it.
  [[nodiscard]] SavedModel description() const;
  /// Writes a folder that transformers opens, or PEFT if the model is adapted. The tokenizer has
  /// a `save` of its own.
  void save(const std::filesystem::path& folder) const;

 private:
  friend struct language::Model;
  explicit LanguageModel(std::unique_ptr<language::Model> model);

  std::unique_ptr<language::Model> model_;
};

}  // namespace impel
