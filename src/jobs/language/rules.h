#pragma once
#include "impel/generate.h"

namespace impel {

/// `GenerateOptions`, with all that was left open settled.
struct Rules {
  int64_t max_tokens = 0;
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  int64_t beams = 1;
  double length_penalty = 1;
  bool stops_when_full = false;  ///< Whether a search ends once it has as many texts as beams.
  double repetition_penalty = 1;
  std::vector<int32_t> end_ids;
};

/// Throws `Error` for an option that is out of range, or one of the checkpoint's that Impel lacks.
[[nodiscard]] Rules settle_rules(const LanguageModel& model, const Tokenizer& tokenizer,
                                 const GenerateOptions& options);

// In these two, `context` is the most tokens that a text may have, with its prompt.

/// Throws `Error`, beginning with `name`, if it is empty or leaves no room.
void check_prompt(const Prompt& prompt, std::string_view name, const LanguageModelInfo& model,
                  int64_t context);
/// With the prompt's own end token, and no more tokens than there is room for.
[[nodiscard]] Rules rules_for(const Prompt& prompt, Rules rules, const LanguageModelInfo& model,
                              int64_t context);

}  // namespace impel
