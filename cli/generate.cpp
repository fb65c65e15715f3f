#include "generate.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "commands.h"
#include "download.h"
#include "input.h"
#include "json.h"
#include "ranks.h"
#include "running.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel generate openai-community/gpt2 --prompt "Once upon a time" --temperature 0.8 --top-p 0.95
  impel generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt "Why is the sky blue?"
  impel generate HuggingFaceTB/SmolLM2-135M-Instruct --chat
  impel generate runs/translator --prompts sentences.txt --beams 4

What is not given is as the model's generation_config.json has it.)";

struct Request {
  std::string model;
  std::vector<std::string> prompts;
  std::string file;
  bool chat = false;
  std::string system;
  std::optional<nn::WeightFormat> quantize;
  GenerateOptions options;
  bool json = false;
};

void add_options(Arguments& arguments, Request& request) {
  arguments.text("MODEL", "", request.model, kTrainedModel).required();
  arguments.repeated("--prompt", "TEXT", request.prompts, "It may be given several times");
  arguments.text("--prompts", "FILE", request.file, "One on each line, or - for standard input");
  arguments.flag("--chat", request.chat,
                 "Each prompt is a user's message. With none, converse on standard input");
  arguments.text("--system", "TEXT", request.system, "The chat's system message");
  add_quantize(arguments, request.quantize);
  add_generating_options(arguments, request.options);
}

// A launcher gives standard input to rank 0 alone, so it reads for all.
void for_each_shared_line(const std::string& file, const Ranks& ranks,
                          const std::function<void(std::string_view)>& take) {
  if (ProcessGroup::world().rank() == 0) {
    for_each_line(file, [&](std::string_view line, int64_t /*number*/) {
      take(ranks.from_first(fmt::format("+{}", line)).substr(1));
    });
    std::ignore = ranks.from_first("");
    return;
  }
  for (std::string line; !(line = ranks.from_first("")).empty();) take(line.substr(1));
}

class Writer {
 public:
  explicit Writer(const Request& request)
      : request_(request),
        text_(load_text_model(request.model,
                              {.hub = hub_options(ModelFiles::All), .on_notice = print_note})) {
    text_.model.merge_lora();
    if (request.quantize) text_.model.quantize(*request.quantize);
    if (!request.system.empty()) opening_.push_back({"system", request.system});
  }

  void answer_each() {
    std::vector<Prompt> prompts;
    for (const std::string& prompt : request_.prompts) {
      try {
        std::vector<ChatMessage> messages = opening_;
        messages.push_back({"user", prompt});
        prompts.push_back(request_.chat ? chat_prompt(text_.tokenizer, messages)
                                        : text_.prompt_for(prompt));
      } catch (const Error& error) {
        if (request_.prompts.size() == 1) throw;
        throw Error(fmt::format("prompt {}: {}", prompts.size() + 1, error.what()));
      }
    }
    write(prompts);
  }

  void converse(const Ranks& ranks) {
    std::vector<ChatMessage> messages = opening_;
    const auto invite = [] { write_error(isatty(STDIN_FILENO) != 0 ? "> " : ""); };
    // So that a model that cannot chat says so before anything is typed.
    std::ignore = chat_prompt(text_.tokenizer, std::array{ChatMessage{"user", ""}});
    invite();
    for_each_shared_line("-", ranks, [&](std::string_view line) {
      if (!line.empty()) {
        messages.push_back({"user", std::string(line)});
        const std::string answer = write({within_context(messages)}).front().text;
        messages.push_back({"assistant", answer});
      }
      invite();
    });
  }

  [[nodiscard]] const Placement& placement() const { return placement_; }

 private:
  // The oldest turns are forgotten, to leave a quarter of the context for the answer.
  Prompt within_context(std::vector<ChatMessage>& messages) const {
    while (true) {
      Prompt prompt = chat_prompt(text_.tokenizer, messages);
      const bool fits = 4 * std::ssize(prompt.ids) <= 3 * text_.model.info().context;
      if (fits || messages.size() == opening_.size() + 1) return prompt;
      const auto oldest = messages.begin() + std::ssize(opening_);
      messages.erase(oldest, oldest + 2);
      print_note("the oldest turn no longer fits the context, and is forgotten");
    }
  }

  // One text is shown as it is written. Several get a line each.
  std::vector<Generation> write(const std::vector<Prompt>& prompts) {
    GenerateOptions options = request_.options;
    const bool streams = prompts.size() == 1 && request_.file.empty() && !request_.json;
    if (streams)
      options.on_text = [](size_t /*prompt*/, std::string_view text) { write_result(text); };
    auto start = std::chrono::steady_clock::now();
    options.execution.on_placed = [&](const Placement& chosen) {
      if (!std::exchange(is_placed_, true)) note_placement(chosen);
      placement_ = chosen;
      start = std::chrono::steady_clock::now();
    };
    std::vector<Generation> results = generate(text_.model, text_.tokenizer, prompts, options);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    size_t tokens = 0;
    for (const Generation& result : results) tokens += result.tokens.size();
    for (const Generation& result : results) {
      print(result, streams, static_cast<double>(tokens) / taken.count());
    }
    if (std::ranges::count(results, StopReason::Context, &Generation::reason) > 0) {
      print_note(fmt::format("stopped at the end of the model's context of {} tokens",
                             text_.model.info().context));
    }
    return results;
  }

  void print(const Generation& result, bool was_shown, double rate) const {
    if (!request_.json) return print_result(was_shown ? "" : printable(result.text));
    Json object = json_of(result);
    object["tokens_per_second"] = rate;
    object.update(json_of(placement_));
    print_json(object);
  }

  const Request& request_;
  TextModel text_;
  std::vector<ChatMessage> opening_;
  Placement placement_;
  bool is_placed_ = false;
};

int run(Arguments& arguments) {
  Request request;
  add_options(arguments, request);
  Ranks ranks(arguments, request.options.parallel, false);
  add_common_options(arguments, request.options.execution, request.json);
  if (!arguments.parse()) return 0;
  if (!request.system.empty() && !request.chat) throw Error("--system needs --chat");
  if (const auto status = ranks.launch(request.options.execution)) return *status;
  if (!request.file.empty()) {
    for_each_shared_line(request.file, ranks,
                         [&](std::string_view line) { request.prompts.emplace_back(line); });
    if (request.prompts.empty()) throw Error(request.file + ": holds no prompts");
  }
  if (request.prompts.empty() && !request.chat) throw Error("give --prompt, --prompts or --chat");

  Writer writer(request);
  if (request.prompts.empty()) {
    writer.converse(ranks);
  } else {
    writer.answer_each();
  }
  note_fallbacks(fallbacks(writer.placement().device));
  return 0;
}

}  // namespace

void add_generating_options(Arguments& arguments, GenerateOptions& options) {
  arguments.heading("Choosing tokens");
  arguments.number("--temperature", "T", options.temperature,
                   "0 takes the likeliest, as by default");
  arguments.number("--top-k", "N", options.top_k, "Sample from the N likeliest");
  arguments.number("--top-p", "P", options.top_p, "Sample from the likeliest that add up to P");
  arguments.number("--seed", "N", options.seed, "Of the samples. Default: 0");
  arguments.number("--repetition-penalty", "X", options.repetition_penalty,
                   "Above 1, against repeats");
  arguments.number("--beams", "N", options.beams, "Search for the likeliest whole text");
  arguments.number("--length-penalty", "X", options.length_penalty,
                   "Above 1, beams favour longer texts");
  arguments.flag("--ignore-generation-config", options.ignore_generation_config,
                 "Take only the end tokens from the model's own settings");
  arguments.heading("Stopping");
  arguments.number("--max-tokens", "N", options.max_tokens,
                   fmt::format("Default: {}", GenerateOptions::kDefaultMaxTokens));
  arguments.repeated("--stop", "TEXT", options.stop,
                     "End before this. It may be given several times");
  arguments.add_each("--stop-ids", "ID,...", "End at these tokens too", [&](const std::string& id) {
    options.stop_ids.push_back(parse_number<int>("--stop-ids", id));
  });
  arguments.number("--batch-size", "N", options.batch_size, "The prompts to run at once");
}

Json json_of(const Generation& result) {
  constexpr std::array kReasons{"end_token", "stop_text", "max_tokens", "context", "cancelled"};
  return {{"text", result.text},
          {"tokens", result.tokens},
          {"stopped_by", kReasons.at(static_cast<size_t>(result.reason))}};
}

const Command kGenerate{"generate", "Write text, translate or chat", kExamples, run, true};

}  // namespace impel::cli
