#include "impel/generate.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/random_bits.h"
#include "data/sequences.h"
#include "formats/checksum.h"
#include "jobs/agreement.h"
#include "jobs/language/search.h"
#include "jobs/pooling.h"
#include "jobs/running.h"
#include "models/language/decoder.h"
#include "tensor/division.h"

namespace impel {
namespace {

// Each step goes over the whole cache, and each doubling costs a program.
constexpr int64_t kFirstRoom = 48;

// Rows go their own ways with their own prompts, unless sharded weights keep them in step.
bool divides_prompts(const LanguageModel& model) {
  return std::ranges::none_of(model.parameters(), [](const nn::NamedVariable& each) {
    return detail::division_of(detail::local(each.variable)) != nullptr;
  });
}

void pool_results(std::span<const size_t> own, const distributed::Layout& layout,
                  std::vector<Generation>& results) {
  Tensors sent;
  for (const size_t i : own) {
    const auto& [text, tokens, reason] = results[i];
    sent.push_back(Tensor(std::vector{static_cast<int64_t>(i), static_cast<int64_t>(reason)}, {2}));
    sent.push_back(Tensor(tokens, {std::ssize(tokens)}));
    sent.push_back(
        Tensor::from_bytes({DType::U8, {std::ssize(text)}}, std::as_bytes(std::span(text))));
  }
  const Tensors all = pool(sent, layout);
  for (size_t at = 0; at < all.size(); at += 3) {
    const std::vector<int64_t> head = all[at].to_vector<int64_t>();
    const std::span text = all[at + 2].bytes();
    Generation& result = results.at(head[0]);
    result.text.assign(reinterpret_cast<const char*>(text.data()), text.size());
    result.tokens = all[at + 1].to_vector<int32_t>();
    result.reason = static_cast<StopReason>(head[1]);
  }
}

class Author {
 public:
  Author(LanguageModel& model, const Tokenizer& tokenizer, std::span<const Prompt> prompts,
         const GenerateOptions& options)
      : model_(language::Model::of(model)),
        info_(model.info()),
        tokenizer_(tokenizer),
        prompts_(prompts),
        options_(options),
        rules_(settle_rules(model, tokenizer, options)),
        continues_(info_.structure == TransformerKind::Decoder) {
    for (size_t i = 0; i < prompts.size(); ++i) {
      const std::string name = prompts.size() == 1 ? "the prompt" : fmt::format("prompt {}", i + 1);
      check_prompt(prompts[i], name, info_, info_.context);
    }
    agree(options.parallel.group, facts());
    layout_ = distributed::Layout(options.parallel);
    distributed::divide_layers(model, layout_.row);
    in_step_ = divides_prompts(model) ? layout_.row.get() : &layout_.world();
  }

  [[nodiscard]] std::vector<Generation> run();

 private:
  using Batch = std::span<const size_t>;

  [[nodiscard]] Facts facts() const;
  [[nodiscard]] language::DecoderShape shape_for(Batch batch) const;
  [[nodiscard]] Workload plan(Batch batch, const CompileOptions& compiling) const;
  [[nodiscard]] std::unique_ptr<Search> search_for(size_t index) const;
  [[nodiscard]] bool cancelled() const {
    return in_step_->largest(options_.cancelled && options_.cancelled() ? 1 : 0) != 0;
  }
  void share(std::vector<float>& scores) const;
  void run_batch(Batch batch, const CompileOptions& compiling, std::vector<Generation>& results);

  const language::Model& model_;
  const LanguageModelInfo& info_;
  const Tokenizer& tokenizer_;
  std::span<const Prompt> prompts_;
  const GenerateOptions& options_;
  Rules rules_;
  bool continues_;
  distributed::Layout layout_;
  runtime::Team* in_step_ = nullptr;  // The ranks that work on the same prompts.
};

Facts Author::facts() const {
  if (options_.parallel.group.size() == 1) return {};
  uint64_t hash = 0;
  for (const Prompt& prompt : prompts_) hash = checksum(std::as_bytes(std::span(prompt.ids)), hash);
  // The small tensors, such as norms, tell checkpoints apart at little cost.
  constexpr int64_t kSmall = 1 << 14;
  uint64_t weights = 0;
  for (const auto& [name, variable] : model_.network.state()) {
    if (variable.shape().elements() > kSmall || detail::division_of(variable) != nullptr) continue;
    weights = checksum(variable.value().bytes(), weights);
  }
  return {{"the model's config", model_.config},
          {"the fingerprint of the weights", fmt::format("{:016x}", weights)},
          {"the weights' format",
           std::string(info_.weight_format ? name_of(*info_.weight_format) : "f32")},
          {"the penalties", fmt::format("{} for repetition and {} for length",
                                        rules_.repetition_penalty, rules_.length_penalty)},
          {"the way of stopping",
           fmt::format("at the tokens [{}] and the texts [{}]", fmt::join(rules_.end_ids, ", "),
                       fmt::join(options_.stop, ", "))},
          {"the list of prompts", fmt::format("{} (fingerprint {:016x})", prompts_.size(), hash)},
          {"the tensor-parallel degree", std::to_string(options_.parallel.tensor_parallel)},
          {"the batch size", std::to_string(options_.batch_size.value_or(0))},
          {"the way of choosing tokens",
           fmt::format("{} beams, at most {} tokens, temperature {}, top-k {}, top-p {}, seed {}",
                       rules_.beams, rules_.max_tokens, rules_.temperature, rules_.top_k,
                       rules_.top_p, options_.seed)}};
}

// Unlike processors might round a tie differently, and the ranks would then part ways.
void Author::share(std::vector<float>& scores) const {
  std::byte* const data = std::as_writable_bytes(std::span(scores)).data();
  const runtime::Transfer all{ir::Exchange::Broadcast, DType::F32, data, data, std::ssize(scores)};
  in_step_->wait(in_step_->start({&all, 1}));
}

language::DecoderShape Author::shape_for(Batch batch) const {
  int64_t longest = 0;
  for (const size_t i : batch) longest = std::max(longest, std::ssize(prompts_[i].ids));
  const int64_t length = data::bucket_for(longest, info_.context);
  const int64_t room = (continues_ ? length : 1) + std::min(rules_.max_tokens, kFirstRoom);
  return {std::ssize(batch), rules_.beams, length, data::bucket_for(room, info_.context),
          info_.context};
}

Workload Author::plan(Batch batch, const CompileOptions& compiling) const {
  const language::Decoder decoder(model_, shape_for(batch), compiling);
  const int64_t batches = ceil_div(std::ssize(prompts_), std::ssize(batch));
  const int64_t scores = std::ssize(batch) * rules_.beams * info_.vocabulary * size_of(DType::F32);
  return {{{decoder.plan_start(), batches, 0, scores},
           {decoder.plan_step(), batches * std::min(rules_.max_tokens, info_.context), 0, scores}}};
}

std::unique_ptr<Search> Author::search_for(size_t index) const {
  const Prompt& prompt = prompts_[index];
  const Rules rules = rules_for(prompt, rules_, info_, info_.context);
  const auto tell = [this, index](std::string_view text) {
    if (options_.on_text) options_.on_text(index, text);
  };
  const auto before = std::span(prompt.ids).first(continues_ ? prompt.ids.size() : 0);
  return make_search(
      {rules, rules.max_tokens < rules_.max_tokens ? StopReason::Context : StopReason::MaxTokens,
       continues_ ? prompt.ids : std::vector{info_.decoder_start_id},
       random_bits(options_.seed, index), Transcript(tokenizer_, before, options_.stop, tell)});
}

void Author::run_batch(Batch batch, const CompileOptions& compiling,
                       std::vector<Generation>& results) {
  std::vector<std::span<const int32_t>> rows;
  std::vector<std::unique_ptr<Search>> searches;
  for (const size_t i : batch) {
    rows.emplace_back(prompts_[i].ids);
    searches.push_back(search_for(i));
  }
  language::Decoder decoder(model_, shape_for(batch), compiling);
  const Tensors padded = data::pad_rows(rows, info_.pad_id, info_.context);
  const int64_t beams = rules_.beams;
  const int64_t each = beams * info_.vocabulary;
  std::vector<Move> moves(batch.size() * beams);
  std::vector<int32_t> ids(moves.size());
  std::vector<int32_t> parents(moves.size());
  for (bool is_first = true; !cancelled(); is_first = false) {
    std::vector<float> scores =
        (is_first ? decoder.start(padded[0], padded[1]) : decoder.step(ids, parents)).to_vector();
    share(scores);
    for (int64_t i = 0; i < std::ssize(searches); ++i) {
      if (searches[i]->is_done()) continue;
      searches[i]->advance(std::span(scores).subspan(i * each, each),
                           std::span(moves).subspan(i * beams, beams));
    }
    if (std::ranges::all_of(searches, [](const auto& search) { return search->is_done(); })) break;
    for (int64_t row = 0; row < std::ssize(moves); ++row) {
      ids[row] = moves[row].id;
      parents[row] = static_cast<int32_t>(row / beams * beams) + moves[row].parent;
    }
  }
  for (size_t i = 0; i < batch.size(); ++i) results[batch[i]] = searches[i]->finish();
}

std::vector<Generation> Author::run() {
  const size_t batch_size = batch_size_of(options_, GenerateOptions::kDefaultBatchSize);
  std::vector<Generation> results(prompts_.size());
  if (results.empty()) return results;
  // Like lengths go together, and the longest first, so that a lack of memory shows at once.
  std::vector<size_t> order(prompts_.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return prompts_[i].ids.size(); });
  const size_t rows = layout_.group.size() / in_step_->size;
  size_t turn = 0;
  std::erase_if(order, [&](size_t) { return turn++ % rows != layout_.column->rank % rows; });
  const auto batch_at = [&](size_t first) {
    return Batch(order).subspan(first, std::min(batch_size, order.size() - first));
  };

  const Placement placement =
      place(for_rank(options_.execution, layout_.group),
            [&](const CompileOptions& compiling) { return plan(batch_at(0), compiling); });
  agree(layout_.group, facts_of(placement));
  const UseDevice host(host_of(placement.device));
  for (size_t first = 0; first < order.size() && !cancelled(); first += batch_size) {
    run_batch(batch_at(first), options_for(placement, options_.execution), results);
  }
  if (rows > 1) pool_results(order, layout_, results);
  return results;
}

}  // namespace

Prompt text_prompt(const Tokenizer& tokenizer, std::string_view text) {
  Prompt prompt{tokenizer.encode(text).ids};
  const std::optional<int32_t> begin = tokenizer.special_tokens().begin;
  if (prompt.ids.empty() && begin) prompt.ids.push_back(*begin);
  return prompt;
}

Prompt chat_prompt(const Tokenizer& tokenizer, std::span<const ChatMessage> messages) {
  const ChatText chat = format_chat(tokenizer, messages);
  if (messages.back().role == "assistant") fail("the chat ends with the assistant's own message");
  return {tokenizer.encode(chat.text, {.add_special_tokens = false}).ids,
          tokenizer.id_of(chat.end_marker)};
}

std::vector<Generation> generate(LanguageModel& model, const Tokenizer& tokenizer,
                                 std::span<const Prompt> prompts, const GenerateOptions& options) {
  const UseMode mode(model, false);
  return Author(model, tokenizer, prompts, options).run();
}

Generation generate(LanguageModel& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options) {
  return generate(model, tokenizer, std::array{text_prompt(tokenizer, prompt)}, options).front();
}

}  // namespace impel
