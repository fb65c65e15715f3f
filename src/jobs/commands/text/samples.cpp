// Sample texts, for a run's report.
#include <algorithm>

#include "data/sequences.h"
#include "jobs/commands/text/jobs.h"

namespace impel {

std::vector<Exhibit> write_samples(TextModel& text, const Dataset& data,
                                   const Execution& execution) {
  constexpr int64_t kSamples = 4;
  constexpr int64_t kMostTokens = 64;
  const bool continues = text.model.info().structure == TransformerKind::Decoder;
  const int64_t count = std::min(kSamples, data.size());
  std::vector<Prompt> prompts;
  std::vector<Exhibit> exhibits;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t sample = i * data.size() / count;
    const Tensors fields = read_batch(data, {&sample, 1});
    std::vector<int32_t> ids = fields[0].to_vector<int32_t>();
    ids.resize(fields[1].to_vector<int32_t>()[0]);
    std::vector<int32_t> next = fields.back().to_vector<int32_t>();
    if (continues) {
      // An answer starts where there is something to learn, and running text anywhere.
      const int64_t first =
          std::ranges::find_if(next, [](int32_t id) { return id != data::kIgnored; }) -
          next.begin();
      const int64_t read = std::min(
          first > 0 ? first + 1 : std::min(kMostTokens, std::ssize(ids) + 3) / 4, std::ssize(ids));
      ids.resize(std::clamp<int64_t>(read, 1, std::max<int64_t>(text.model.info().context - 1, 1)));
      next.erase(next.begin(), next.begin() + std::ssize(ids) - 1);
    }
    next.erase(std::ranges::find(next, data::kIgnored), next.end());
    const bool has_end = continues && !next.empty() && text.tokenizer.is_special(next.back());
    prompts.push_back({ids, has_end ? std::optional(next.back()) : std::nullopt});
    next.resize(std::min<size_t>(next.size(), kMostTokens));
    exhibits.push_back(
        {.text = text.tokenizer.decode(ids), .expected = text.tokenizer.decode(next)});
  }
  if (text.model.info().context < 2) return {};
  const std::vector<Generation> written = generate(
      text.model, text.tokenizer, prompts,
      {.ignore_generation_config = true, .max_tokens = kMostTokens, .execution = execution});
  for (int64_t i = 0; i < count; ++i) exhibits[i].given = written[i].text;
  return exhibits;
}

}  // namespace impel
