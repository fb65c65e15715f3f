// Writes many texts at once. Between any two tokens, those that have ended make way for new ones.
#pragma once
#include "jobs/commands/serve/queue.h"
#include "jobs/language/search.h"
#include "models/language/slots.h"

namespace impel::serve {

struct Draft final : Part {
  [[nodiscard]] int64_t bytes() const override { return std::ssize(prompt) * size_of(DType::I32); }

  std::vector<int32_t> prompt;
  Rules rules;  ///< With `max_tokens` lowered to the room that there is.
  std::vector<std::string> stop;
  uint64_t key = 0;  ///< Of its random numbers.
  Generation result;
};

class Writer {
 public:
  Writer(const ServeJob& job, Queue& queue);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  [[nodiscard]] const TextModel& text() const { return text_; }

  /// The most texts that one request may ask for.
  static constexpr int64_t kMostDrafts = 128;

  [[nodiscard]] std::vector<Prompt> prompts_for(const std::vector<std::string>& texts) const;

  /// On a connection's thread: has a `Draft` written for each prompt. Throws `Error` for options
  /// out of range, and for a prompt that is empty or too long.
  [[nodiscard]] std::unique_ptr<Ticket> order(const http::Request& request,
                                              std::span<const Prompt> prompts,
                                              GenerateOptions options, int64_t copies = 1) const;

  /// On the model's thread, until the queue is closed.
  void work();

 private:
  struct Writing {
    Turn turn;
    std::unique_ptr<Search> search;
  };

  [[nodiscard]] bool continues() const {
    return text_.model.info().structure == TransformerKind::Decoder;
  }
  void admit(const Turn& turn);
  void step();
  void advance(int64_t slot, std::span<float> scores);
  void release(int64_t slot);

  const ServeJob& job_;
  Queue& queue_;
  TextModel text_;
  int64_t limit_;
  Device device_ = default_device();
  std::optional<language::Slots> slots_;
  std::vector<std::optional<Writing>> writings_;
  std::vector<int32_t> next_ids_;
  std::vector<float> scores_;
};

}  // namespace impel::serve
