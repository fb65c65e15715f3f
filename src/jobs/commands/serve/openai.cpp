// OpenAI's routes for models, completions, chats and embeddings.
#include <algorithm>
#include <ctime>
#include <random>

#include "base/base64.h"
#include "jobs/commands/serve/fields.h"
#include "jobs/commands/serve/refusal.h"
#include "jobs/commands/serve/routes.h"
#include "jobs/commands/serve/writer.h"

namespace impel::serve {
namespace {

Json read_call(const Call& call) {
  const DecodingTurn turn;
  Json request = parse_json_object(call.body, "the body");
  const std::string model = text_field(request, "model").value_or(call.model);
  if (model != call.model)
    refuse(404, "there is no model {}. This server has '{}'.", excerpt(model), call.model);
  return request;
}

// Passing over one of these would give an answer that only looks like the one asked for.
void refuse_unsupported(const Json& request) {
  static const std::pair<const char*, Json> kHarmless[] = {{"audio", nullptr},
                                                           {"best_of", 1},
                                                           {"echo", false},
                                                           {"frequency_penalty", 0},
                                                           {"functions", Json::array()},
                                                           {"logit_bias", Json::object()},
                                                           {"logprobs", false},
                                                           {"presence_penalty", 0},
                                                           {"response_format", {{"type", "text"}}},
                                                           {"suffix", ""},
                                                           {"tools", Json::array()},
                                                           {"top_logprobs", 0}};
  for (const auto& [name, harmless] : kHarmless) {
    const Json& value = field(request, name);
    if (!value.is_null() && value != harmless) fail("'{}' is not supported", name);
  }
}

Prompt prompt_of_ids(const Json& ids) {
  Prompt prompt;
  for (const Json& id : ids) {
    if (!ids.is_array() || !id.is_number_unsigned() || id > INT32_MAX) {
      fail("'prompt' must be a string, a list of token ids, or a list of either");
    }
    prompt.ids.push_back(id);
  }
  return prompt;
}

std::vector<Prompt> prompts_in(const Json& request, const Writer& writer) {
  const Json& given = field(request, "prompt");
  if (given.is_null()) fail("'prompt' is missing");
  if (!given.is_array() || given.empty() || given[0].is_string()) {
    return writer.prompts_for(texts_field(request, "prompt"));
  }
  if (!given[0].is_array()) return {prompt_of_ids(given)};
  std::vector<Prompt> prompts;
  std::ranges::transform(given, std::back_inserter(prompts), prompt_of_ids);
  return prompts;
}

ChatMessage message_in(const Json& message) {
  ChatMessage read{text_field(message, "role").value_or("")};
  if (read.role == "developer") read.role = "system";
  if (read.role != "system" && read.role != "user" && read.role != "assistant") {
    fail("a message's role must be system, developer, user or assistant, not {}",
         excerpt(read.role));
  }
  const Json& content = field(message, "content");
  if (!content.is_array()) {
    read.content = member(message, "content", Json::value_t::string, "a message");
    return read;
  }
  for (const Json& part : content) {
    if (field(part, "type") != "text") fail("a message's parts must all be of the type 'text'");
    read.content += (read.content.empty() ? "" : "\n") + text_field(part, "text").value_or("");
  }
  return read;
}

/// The texts that one request asks for, and the forms in which they are told.
class Completion {
 public:
  Completion(const Call& call, Json& request, const std::vector<Prompt>& prompts,
             const GenerateOptions& options, bool is_chat)
      : is_chat_(is_chat),
        tells_usage_(flag_field(field(request, "stream_options"), "include_usage").value_or(false)),
        head_{{"id", fmt::format("{}-{:08x}{:08x}", is_chat ? "chatcmpl" : "cmpl",
                                 std::random_device()(), std::random_device()())},
              {"created", std::time(nullptr)},
              {"model", call.model}} {
    const int64_t copies = whole_field(request, "n").value_or(1);
    if (copies < 1 || copies > Writer::kMostDrafts ||
        std::ssize(prompts) * copies > Writer::kMostDrafts) {
      fail("'n' times the number of prompts must be from 1 to {}", Writer::kMostDrafts);
    }
    for (const Prompt& prompt : prompts) prompt_tokens_ += std::ssize(prompt.ids);
    ticket_ = call.service.writer().order(call.request, prompts, options, copies);
    has_begun_.resize(ticket_->size());
    request = nullptr;  // It takes many times the body's memory, and the wait may be long.
    // By the first news, the status is known.
    news_ = ticket_->next();
  }

  [[nodiscard]] Json whole() {
    while (news_) news_ = ticket_->next();
    Json answer = head_;
    answer.update(
        {{"object", is_chat_ ? "chat.completion" : "text_completion"}, {"usage", usage()}});
    for (size_t i = 0; i < ticket_->size(); ++i) {
      answer["choices"].push_back(choice(i, ticket_->part<Draft>(i).result.text, true, "message"));
    }
    return answer;
  }

  /// Server-sent events, and at last nothing.
  [[nodiscard]] std::string next_events() try {
    if (!ticket_) return "";
    if (!news_) news_ = ticket_->next();
    Json chunk = head_;
    chunk.update({{"object", is_chat_ ? "chat.completion.chunk" : "text_completion"},
                  {"choices", Json::array()}});
    if (const std::optional<News> news = std::exchange(news_, std::nullopt)) {
      chunk["choices"].push_back(choice(news->part, news->text, news->is_last, "delta"));
      return event(chunk);
    }
    chunk["usage"] = usage();
    ticket_.reset();
    return (tells_usage_ ? event(chunk) : "") + "data: [DONE]\n\n";
  } catch (const std::exception&) {
    const auto [status, message] = present_failure();
    ticket_.reset();
    return event(openai_error(status, message));
  }

 private:
  static std::string event(const Json& json) { return fmt::format("data: {}\n\n", dumped(json)); }

  Json choice(size_t index, const std::string& text, bool is_last, const char* chat_key) {
    Json json{{"index", index}, {"logprobs", nullptr}, {"finish_reason", nullptr}};
    if (is_last) {
      json["finish_reason"] =
          ticket_->part<Draft>(index).result.reason == StopReason::MaxTokens ? "length" : "stop";
    }
    (is_chat_ ? json[chat_key]["content"] : json["text"]) = text;
    if (is_chat_ && !has_begun_[index]) json[chat_key]["role"] = "assistant";
    has_begun_[index] = true;
    return json;
  }

  [[nodiscard]] Json usage() const {
    int64_t written = 0;
    for (size_t i = 0; i < ticket_->size(); ++i)
      written += std::ssize(ticket_->part<Draft>(i).result.tokens);
    return {{"prompt_tokens", prompt_tokens_},
            {"completion_tokens", written},
            {"total_tokens", prompt_tokens_ + written}};
  }

  bool is_chat_;
  bool tells_usage_;
  Json head_;
  int64_t prompt_tokens_ = 0;
  std::unique_ptr<Ticket> ticket_;
  std::vector<bool> has_begun_;
  std::optional<News> news_;
};

http::Response write_texts(const Call& call, Json& request, const std::vector<Prompt>& prompts,
                           bool is_chat) {
  // OpenAI's own default for this route. A chat has none but the context.
  constexpr int64_t kCompletionTokens = 16;
  refuse_unsupported(request);
  const bool streams = flag_field(request, "stream").value_or(false);
  GenerateOptions options = generate_options(request);
  if (!options.max_tokens) options.max_tokens = is_chat ? INT32_MAX : kCompletionTokens;
  const auto completion = std::make_shared<Completion>(call, request, prompts, options, is_chat);
  if (!streams) return json_response(completion->whole());
  return {.type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}},
          .next_piece = [completion] { return completion->next_events(); }};
}

Json model_card(const Call& call) {
  static const std::time_t created = std::time(nullptr);
  return {{"id", call.model}, {"object", "model"}, {"created", created}, {"owned_by", "impel"}};
}

}  // namespace

Json openai_error(int status, std::string_view message) {
  const char* type = status == 429   ? "rate_limit_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  const Json code = status == 401 ? Json("invalid_api_key") : Json();
  return {{"error", {{"message", message}, {"type", type}, {"param", nullptr}, {"code", code}}}};
}

http::Response list_models(const Call& call) {
  return json_response({{"object", "list"}, {"data", Json::array({model_card(call)})}});
}

http::Response show_model(const Call& call) { return json_response(model_card(call)); }

http::Response complete(const Call& call) {
  Json request = read_call(call);
  return write_texts(call, request, prompts_in(request, call.service.writer()), false);
}

http::Response chat(const Call& call) {
  Json request = read_call(call);
  const Tokenizer& tokenizer = call.service.writer().text().tokenizer;
  std::vector<ChatMessage> messages;
  std::ranges::transform(member(request, "messages", Json::value_t::array, "the body"),
                         std::back_inserter(messages), message_in);
  if (messages.empty()) fail("'messages' is empty");
  std::vector<Prompt> prompts;
  {
    const DecodingTurn turn;
    prompts.push_back(chat_prompt(tokenizer, messages));
  }
  return write_texts(call, request, prompts, true);
}

http::Response embed(const Call& call) {
  Json request = read_call(call);
  const std::string format = text_field(request, "encoding_format").value_or("float");
  if (format != "float" && format != "base64") fail("'encoding_format' must be float or base64");
  const std::optional<int64_t> dimensions = whole_field(request, "dimensions");
  const std::vector<std::string> texts = texts_field(std::exchange(request, nullptr), "input");
  const auto [vectors, tokens] = call.service.embed(call.request, texts);
  const int64_t width = std::ssize(vectors[0]);
  if (dimensions.value_or(width) != width) {
    fail("'dimensions' can only be the model's {}", width);
  }
  Json data = Json::array();
  for (const std::vector<float>& each : vectors) {
    const Array array = Array::of("", Tensor(each, {width}));
    data.push_back(
        {{"object", "embedding"},
         {"index", data.size()},
         {"embedding", format == "float" ? array.to_json() : Json(to_base64(array.bytes))}});
  }
  return json_response({{"object", "list"},
                        {"data", std::move(data)},
                        {"model", call.model},
                        {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace impel::serve
