#include "jobs/commands/serve/writer.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/random_bits.h"
#include "jobs/commands/serve/service.h"

namespace impel::serve {
namespace {

// Every slot has room for the longest text, so a long context is taken only if it is asked for.
constexpr int64_t kUsualLimit = 4096;

void check_drafts(int64_t count) {
  if (count >= 1 && count <= Writer::kMostDrafts) return;
  fail("a request must ask for 1 to {} texts, not {}", Writer::kMostDrafts, count);
}

}  // namespace

Writer::Writer(const ServeJob& job, Queue& queue)
    : job_(job),
      queue_(queue),
      text_(load_text_model(job.model, {.hub = job.hub, .on_notice = job.on_notice})),
      limit_(job.max_length.value_or(std::min(kUsualLimit, text_.model.info().context))),
      writings_(job.batch_size),
      next_ids_(job.batch_size, 0) {
  if (const int64_t context = text_.model.info().context; limit_ < 2 || limit_ > context) {
    fail("--max-length must be from 2 to the model's context of {}, not {}", context, limit_);
  }
  std::ignore =
      settle_rules(text_.model, text_.tokenizer,
                   {.ignore_generation_config = job.ignore_generation_config, .beams = 1});
  text_.model.merge_lora();
  if (job.quantize) text_.model.quantize(*job.quantize);
  const language::Model& model = language::Model::of(text_.model);
  const Placement placement = place(job.execution, [&](const CompileOptions& options) {
    const ProgramInfo program =
        language::Slots(model, job.batch_size, limit_, options).plan_step(1);
    return Workload{{{program, kManyRuns, 0, text_.model.info().vocabulary * size_of(DType::F32)}}};
  });
  device_ = placement.device;
  const UseDevice host(host_of(device_));
  slots_.emplace(model, job.batch_size, limit_, packing(options_for(placement, job.execution)));
  // The weights are read and packed now, so that a lack of memory shows before any client comes.
  for (const int64_t rows : {int64_t{1}, job.batch_size}) {
    std::ignore = slots_->step(std::vector<int32_t>(rows, 0)).bytes();
  }
}

std::vector<Prompt> Writer::prompts_for(const std::vector<std::string>& texts) const {
  check_drafts(std::ssize(texts));
  const DecodingTurn turn;
  std::vector<Prompt> prompts;
  prompts.reserve(texts.size());
  for (const std::string& each : texts) prompts.push_back(text_.prompt_for(each));
  return prompts;
}

std::unique_ptr<Ticket> Writer::order(const http::Request& request, std::span<const Prompt> prompts,
                                      GenerateOptions options, int64_t copies) const {
  options.ignore_generation_config = job_.ignore_generation_config;
  options.beams = 1;
  check_drafts(std::ssize(prompts) * copies);
  const Rules rules = settle_rules(text_.model, text_.tokenizer, options);
  Parts drafts;
  for (int64_t i = 0; i < std::ssize(prompts) * copies; ++i) {
    const Prompt& prompt = prompts[i / copies];
    check_prompt(prompt, "the prompt", text_.model.info(), limit_);
    auto draft = std::make_unique<Draft>();
    draft->prompt = prompt.ids;
    draft->rules = rules_for(prompt, rules, text_.model.info(), limit_);
    draft->stop = options.stop;
    draft->key = random_bits(options.seed, drafts.size());
    drafts.push_back(std::move(draft));
  }
  return std::make_unique<Ticket>(queue_, request, std::move(drafts));
}

void Writer::admit(const Turn& turn) try {
  const Draft& draft = turn.part<Draft>();
  const int64_t slot =
      std::ranges::find_if_not(writings_, [](const auto& each) { return !!each; }) -
      writings_.begin();
  const auto tell = [order = turn.order.get(), index = turn.index](std::string_view text) {
    order->post({index, std::string(text)});
  };
  const auto before = std::span(draft.prompt).first(continues() ? draft.prompt.size() : 0);
  auto search =
      make_search({draft.rules, StopReason::MaxTokens,
                   continues() ? draft.prompt : std::vector{text_.model.info().decoder_start_id},
                   draft.key, Transcript(text_.tokenizer, before, draft.stop, tell)});
  next_ids_[slot] = slots_.value().start(slot, draft.prompt);
  writings_[slot] = {turn, std::move(search)};
  queue_.metrics().prompt_tokens += std::ssize(draft.prompt);
  ++queue_.metrics().running;
} catch (const std::exception&) {
  turn.order->fail(std::current_exception());
}

void Writer::release(int64_t slot) {
  slots_.value().end(slot);
  writings_[slot].reset();
  --queue_.metrics().running;
}

void Writer::advance(int64_t slot, std::span<float> scores) {
  const auto& [turn, search] = writings_[slot].value();
  try {
    Move move;
    search->advance(scores, {&move, 1});
    next_ids_[slot] = move.id;
    ++queue_.metrics().generated_tokens;
    if (!search->is_done()) return;
    turn.part<Draft>().result = search->finish();
    turn.order->post({.part = turn.index, .is_last = true});
  } catch (const std::exception&) {
    turn.order->fail(std::current_exception());
  }
  release(slot);
}

void Writer::step() try {
  int64_t used = std::ssize(writings_);
  while (!writings_[used - 1]) --used;
  const Tensor scores =
      slots_.value().step({next_ids_.begin(), next_ids_.begin() + rows_for(used, job_.batch_size)});
  ++queue_.metrics().batches;
  queue_.metrics().samples += queue_.metrics().running;
  scores_.resize(scores.dim(1));
  const std::span row = std::as_writable_bytes(std::span(scores_));
  for (int64_t slot = 0; slot < used; ++slot) {
    if (!writings_[slot]) continue;
    std::memcpy(row.data(), &scores.bytes()[slot * row.size()], row.size());
    advance(slot, scores_);
  }
} catch (const std::exception&) {
  for (const auto& writing : writings_) {
    if (writing) writing->turn.order->fail(std::current_exception());
  }
}

void Writer::work() {
  const UseDevice host(host_of(device_));
  const std::atomic<int64_t>& running = queue_.metrics().running;
  while (!queue_.is_closed()) {
    for (int64_t slot = 0; slot < std::ssize(writings_); ++slot) {
      const auto& writing = writings_[slot];
      if (writing && writing->turn.order->is_dropped()) release(slot);
    }
    const auto any = [](const Part&) { return true; };
    for (const Turn& turn : queue_.take(job_.batch_size - running, running == 0, any)) {
      if (!turn.order->is_dropped()) admit(turn);
    }
    if (running > 0) step();
  }
}

}  // namespace impel::serve
