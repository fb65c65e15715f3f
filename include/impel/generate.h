// Writing text with a language model. Link `impel::language`.
#pragma once
#include "impel/chat.h"
#include "impel/distributed.h"
#include "impel/language_model.h"
#include "impel/task.h"

namespace impel {

/// What is not given is as the checkpoint's generation_config.json has it, or else as said here.
struct GenerateOptions {
  static constexpr int64_t kDefaultMaxTokens = 256;
  static constexpr int64_t kDefaultBatchSize = 16;

  bool ignore_generation_config = false;  ///< All but its end tokens.
  std::optional<int64_t> max_tokens;      ///< New ones, for each prompt.
  /// 0 takes the likeliest token each time. That is the default, unless `top_k` or `top_p` is
  /// given.
  std::optional<double> temperature;
  std::optional<int64_t> top_k;  ///< Samples from this many of the likeliest, or if 0 from all.
  std::optional<double> top_p;   ///< Samples from the likeliest that have this much probability.
  std::optional<int64_t> beams;  ///< Above 1, searches for the likeliest whole text.
  /// A beam's score is its log-probability over its length to this power. By default 1.
  std::optional<double> length_penalty;
  /// Divides the scores of the tokens so far, or multiplies those that are negative.
  std::optional<double> repetition_penalty;
  /// Besides the model's own end tokens. What ends a text is not part of it.
  std::vector<int32_t> stop_ids;
  std::vector<std::string> stop;
  /// A prompt's sample depends only on this and on the prompt's place in the list.
  uint64_t seed = 0;
  std::optional<int64_t> batch_size;  ///< How many prompts are run at once.
  Execution execution;
  /// Ranks divide the layers as `tensor_parallel` says, and otherwise the prompts. All get all the
  /// results, but `on_text` only for their own prompts. The model stays divided.
  Parallelism parallel;

  /// Given a prompt's index and more of its text, in whole characters. Beams give it all at the
  /// end.
  std::function<void(size_t, std::string_view)> on_text;
  /// Asked before each token. Once it returns true, what there is so far is returned.
  std::function<bool()> cancelled;
};

enum class StopReason : uint8_t { EndToken, StopText, MaxTokens, Context, Cancelled };

struct Generation {
  std::string text;
  std::vector<int32_t> tokens;  ///< The new ones, with the end token if there was one.
  StopReason reason = StopReason::Cancelled;
};

struct Prompt {
  std::vector<int32_t> ids;
  std::optional<int32_t> end_of_turn;  ///< In a chat, one more end token.
};

/// With the special tokens that the model expects. An empty text is its start token alone.
[[nodiscard]] Prompt text_prompt(const Tokenizer& tokenizer, std::string_view text);
/// Asks for the assistant's next message, as `format_chat` lays it out.
[[nodiscard]] Prompt chat_prompt(const Tokenizer& tokenizer, std::span<const ChatMessage> messages);

/// Continues each prompt, or with an encoder-decoder answers it. Greedy and beam search give
/// transformers' tokens. Throws `Error` for a prompt that is empty or leaves no room in the
/// context.
std::vector<Generation> generate(LanguageModel& model, const Tokenizer& tokenizer,
                                 std::span<const Prompt> prompts,
                                 const GenerateOptions& options = {});

Generation generate(LanguageModel& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options = {});

/// From 0 to 100, as sacreBLEU gives it by default: over the whole corpus, with its "13a" words.
[[nodiscard]] double bleu(std::span<const std::string> translations,
                          std::span<const std::string> references);

}  // namespace impel
