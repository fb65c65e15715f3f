#include "jobs/language/rules.h"

#include <algorithm>
#include <cmath>

#include "models/language/config.h"
#include "models/language/model.h"

namespace impel {
namespace {

constexpr int64_t kMostBeams = 1024;

void add_ids(const text::Field& field, std::vector<int32_t>& ids) {
  if (field.is_null()) return;
  if (!field.is_list()) return ids.push_back(field.count());
  for (size_t i = 0; i < field.size(); ++i) ids.push_back(field.at(i).count());
}

void check_supported(const language::Config& config) try {
  config.lack({"no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_length",
               "min_new_tokens", "forced_bos_token_id", "forced_eos_token_id", "bad_words_ids",
               "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "stop_strings", "min_p",
               "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "diversity_penalty",
               "exponential_decay_length_penalty"});
  for (const char* key : {"typical_p", "encoder_repetition_penalty", "guidance_scale"}) {
    if (config.positive(key, 1) != 1) config.lack({key});
  }
} catch (const Error& error) {
  fail("{}. To do without it, pass --ignore-generation-config.", error.what());
}

// Old checkpoints keep these options in config.json.
Rules read_rules(const language::Model& model, bool only_end_tokens) {
  const bool has_own = !model.generation.empty();
  const text::Document document(
      has_own ? model.generation : model.config,
      (model.design.info.folder / (has_own ? "generation_config.json" : "config.json")).string());
  const language::Config config(document.root());
  std::vector<int32_t> end_ids;
  add_ids(config["eos_token_id"], end_ids);
  if (only_end_tokens)
    return {.max_tokens = GenerateOptions::kDefaultMaxTokens, .end_ids = end_ids};
  check_supported(config);
  const auto number = [&](std::string_view key, double otherwise) {
    return config[key].is_null() ? otherwise : config[key].number();
  };
  const bool samples = config["do_sample"].flag_or(false);
  const text::Field early = config["early_stopping"];
  if (early.is_text()) early.unsupported("true, false");
  return {.max_tokens = config.size("max_new_tokens", GenerateOptions::kDefaultMaxTokens),
          .temperature = samples ? number("temperature", 1) : 0,
          .top_k = config["top_k"].is_null() ? (samples ? 50 : 0) : config["top_k"].count(),
          .top_p = number("top_p", 1),
          .beams = config.size("num_beams", 1),
          .length_penalty = number("length_penalty", 1),
          .stops_when_full = early.flag_or(false),
          .repetition_penalty = config.positive("repetition_penalty", 1),
          .end_ids = end_ids};
}

void check(const Rules& rules) {
  if (rules.max_tokens < 1) fail("the most tokens must be at least 1, not {}", rules.max_tokens);
  if (!std::isfinite(rules.temperature) || rules.temperature < 0) {
    fail("the temperature must be 0 or more, not {}", rules.temperature);
  }
  if (rules.top_k < 0) fail("top-k must be 0 or more, not {}", rules.top_k);
  if (!(rules.top_p > 0 && rules.top_p <= 1)) {
    fail("top-p must be above 0 and at most 1, not {}", rules.top_p);
  }
  if (rules.beams < 1 || rules.beams > kMostBeams) {
    fail("the number of beams must be from 1 to {}, not {}", kMostBeams, rules.beams);
  }
  if (rules.beams > 1 && rules.temperature > 0) fail("beam search does not sample; ask for one");
  if (!std::isfinite(rules.length_penalty)) fail("the length penalty must be a number");
  if (!std::isfinite(rules.repetition_penalty) || rules.repetition_penalty <= 0) {
    fail("the repetition penalty must be above 0, not {}", rules.repetition_penalty);
  }
}

int64_t room_after(const Prompt& prompt, const LanguageModelInfo& model, int64_t context) {
  return context - (model.structure == TransformerKind::Decoder ? std::ssize(prompt.ids) : 1);
}

}  // namespace

void check_prompt(const Prompt& prompt, std::string_view name, const LanguageModelInfo& model,
                  int64_t context) {
  const std::vector<int32_t>& ids = prompt.ids;
  if (ids.empty()) fail("{} is empty, and the model has no token to start with", name);
  if (std::ssize(ids) > context || room_after(prompt, model, context) < 1) {
    fail("{} has {} tokens, which leaves no room in the model's context of {}", name, ids.size(),
         context);
  }
  for (const int32_t id : ids) {
    if (id >= 0 && id < model.vocabulary) continue;
    fail("{} has the token {}, but the model has only {}", name, id, model.vocabulary);
  }
}

Rules rules_for(const Prompt& prompt, Rules rules, const LanguageModelInfo& model,
                int64_t context) {
  rules.max_tokens = std::min(rules.max_tokens, room_after(prompt, model, context));
  if (prompt.end_of_turn && std::ranges::count(rules.end_ids, *prompt.end_of_turn) == 0) {
    rules.end_ids.push_back(*prompt.end_of_turn);
  }
  return rules;
}

Rules settle_rules(const LanguageModel& model, const Tokenizer& tokenizer,
                   const GenerateOptions& options) {
  if (model.info().head != HeadKind::NextToken) {
    fail("a {} model is an encoder, which does not write text", model.info().family);
  }
  Rules rules = read_rules(language::Model::of(model), options.ignore_generation_config);
  if ((options.top_k || options.top_p) && rules.temperature == 0) rules.temperature = 1;
  // Asking for one way of choosing turns the checkpoint's other way off.
  const bool asks_to_sample = options.top_k || options.top_p || options.temperature > 0;
  if (asks_to_sample) rules.beams = 1;
  if (options.beams > 1 && !asks_to_sample) rules.temperature = 0;

  rules.max_tokens = options.max_tokens.value_or(rules.max_tokens);
  rules.temperature = options.temperature.value_or(rules.temperature);
  rules.top_k = options.top_k.value_or(rules.top_k);
  rules.top_p = options.top_p.value_or(rules.top_p);
  rules.beams = options.beams.value_or(rules.beams);
  rules.length_penalty = options.length_penalty.value_or(rules.length_penalty);
  rules.repetition_penalty = options.repetition_penalty.value_or(rules.repetition_penalty);
  const std::optional<int32_t> end = tokenizer.special_tokens().end;
  if (rules.end_ids.empty() && end) rules.end_ids.push_back(*end);
  rules.end_ids.insert(rules.end_ids.end(), options.stop_ids.begin(), options.stop_ids.end());
  check(rules);
  for (const int32_t id : options.stop_ids) {
    if (id < 0 || id >= model.info().vocabulary) fail("the model has no token {} to stop at", id);
  }
  if (std::ranges::count(options.stop, "") > 0) fail("a stop text is empty");
  return rules;
}

}  // namespace impel
