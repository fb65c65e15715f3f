// OpenAI's routes, and what becomes of texts that are being written.
#include <fmt/core.h>

#include <csignal>
#include <future>

#include "impel/commands.h"
#include "impel/random.h"
#include "serve/client.h"

namespace impel::test {
namespace {

using testing::HasSubstr;

constexpr const char* kCompletions = "/v1/completions";

class Writing : public Serving {
 protected:
  // It has random weights, a long context and no end token that it would ever choose.
  void start(const std::string& flags = "") {
    TokenizerTrainer trainer({.size = 280});
    trainer.add("the quick brown fox jumps over the lazy dog");
    trainer.train().save(folder / "model");
    put("model/chat_template.jinja", "<|im_start|>");
    const UseGenerator random{Generator(1)};
    LanguageModel::from_config(
        R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 280,
        "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
        "initializer_range": 0.5, "max_position_embeddings": 1000000, "eos_token_id": 9999})")
        .save(folder / "model");
    serve("model --threads 1 " + flags);
  }

  [[nodiscard]] std::string alone(const std::string& flags) const {
    return Json::parse(succeed("generate model --json " + flags))["text"];
  }

  static std::string endless() {
    return post_request(kCompletions,
                        R"({"prompt": "the", "max_tokens": 1000000, "stream": true})");
  }

  static std::vector<Json> events_in(const std::string& body) {
    std::vector<Json> events;
    for (size_t at = 0; body.compare(at, 7, "data: {") == 0; at = body.find("\n\n", at) + 2) {
      events.push_back(Json::parse(body.substr(at + 6, body.find("\n\n", at) - at - 6)));
    }
    return events;
  }
};

TEST_F(Writing, EachClientGetsWhatItWouldAlone) {
  start("--batch-size 4");
  const std::vector<std::string> prompts{"the",  "fox", "lazydog", "q", "overthequickbrownfox",
                                         "jumps"};
  std::vector<std::future<Json>> answers;
  answers.reserve(prompts.size());
  for (const std::string& prompt : prompts) {
    answers.push_back(std::async(std::launch::async, [&] {
      return post_json(kCompletions,
                       {{"model", "model"}, {"prompt", prompt}, {"max_tokens", 20 + prompt.size()}})
          .json();
    }));
  }
  for (size_t i = 0; i < prompts.size(); ++i) {
    const Json answer = answers[i].get();
    const size_t tokens = 20 + prompts[i].size();
    EXPECT_EQ(answer["choices"][0]["text"],
              alone(fmt::format("--prompt {} --max-tokens {}", prompts[i], tokens)));
    EXPECT_EQ(answer["choices"][0]["finish_reason"], "length");
    EXPECT_EQ(answer["usage"]["completion_tokens"], tokens);
  }
}

TEST_F(Writing, ChatsStreamsAndSamples) {
  start();
  EXPECT_EQ(get("/v1/models").json()["data"][0]["id"], "model");
  Json request =
      Json::parse(R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "fox"}]}],
      "max_completion_tokens": 12, "stream_options": {"include_usage": true}})");
  const std::string want = alone("--chat --prompt fox --max-tokens 12");
  EXPECT_EQ(post_json("/v1/chat/completions", request).json()["choices"][0]["message"],
            Json({{"role", "assistant"}, {"content", want}}));
  request["stream"] = true;
  const Answer stream = post_json("/v1/chat/completions", request);
  EXPECT_THAT(stream.body, testing::EndsWith("data: [DONE]\n\n"));
  std::vector<Json> events = events_in(stream.body);
  EXPECT_EQ(events.back()["usage"]["completion_tokens"], 12);
  events.pop_back();
  std::string text;
  for (Json& event : events) text += event["choices"][0]["delta"]["content"];
  EXPECT_EQ(text, want);
  EXPECT_EQ(events.back()["choices"][0]["finish_reason"], "length");

  const Json sampling{{"prompt", "the"}, {"temperature", 2}, {"seed", 5}, {"n", 2}};
  const Json choices = post_json(kCompletions, sampling).json()["choices"];
  EXPECT_EQ(choices[0]["text"], alone("--prompt the --temperature 2 --seed 5 --max-tokens 16"));
  EXPECT_NE(choices[0]["text"], choices[1]["text"]);

  const auto refusal = [&](const char* key, const Json& value) {
    Json wrong{{"prompt", "the"}};
    wrong[key] = value;
    return post_json(kCompletions, wrong);
  };
  EXPECT_THAT(refusal("model", "gpt-4"), answered(404, "This server has 'model'"));
  EXPECT_THAT(refusal("temperature", -1), answered(400, "temperature"));
  EXPECT_THAT(refusal("max_tokens", "many"), answered(400, "whole number"));
  EXPECT_THAT(refusal("logprobs", 2), answered(400, "'logprobs' is not supported"));
  EXPECT_THAT(refusal("prompt", {1, 280}), answered(400, "the token 280"));
  EXPECT_THAT(refusal("prompt", std::vector(4096, 1)), answered(400, "context of 4096"));
  EXPECT_THAT(refusal("n", 1000), answered(400, "128"));
}

TEST_F(Writing, AClientThatLeavesMakesWayAndOverloadIsRefused) {
  start("--batch-size 1 --queue 1 --timeout 2 --max-length 1000000");
  std::optional<Socket> first(std::in_place, port);
  first->send(endless());
  first->read_until("data: ");
  Socket second(port);
  second.send(endless());
  ASSERT_TRUE(comes_to("impel_requests_waiting 1"));
  const Answer third = post(kCompletions, R"({"prompt": "a"})");
  EXPECT_THAT(third, answered(429, "rate_limit_error"));
  EXPECT_THAT(third.head, HasSubstr("Retry-After"));
  EXPECT_THAT(second.finish(), answered(503, "for its turn"));
  first.reset();
  EXPECT_TRUE(comes_to("impel_samples_running 0"));
  EXPECT_TRUE(comes_to("impel_requests_abandoned_total 2"));
  EXPECT_THAT(post(kCompletions, R"({"prompt": "a"})"), answered(200));
}

TEST_F(Writing, SigtermLetsThoseUnderWayFinish) {
  start("--batch-size 1");
  Socket running(port);
  running.send(
      post_request(kCompletions, R"({"prompt": "the", "max_tokens": 500, "stream": true})"));
  running.read_until("data: ");
  server->send(SIGTERM);
  EXPECT_THAT(running.finish(), answered(200, "data: [DONE]"));
  EXPECT_EQ(server->finish().status, 0);
  server.reset();
}

}  // namespace
}  // namespace impel::test
