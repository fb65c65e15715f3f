// Texts that share a decoder, each starting when it likes, must get the scores that they would
// alone.
#include "models/language/slots.h"

#include "impel/language_model.h"
#include "language/golden.h"
#include "support/compare.h"

namespace impel::test {
namespace {

using SlotIds = std::vector<int32_t>;

SlotIds slot_ids(int64_t count, uint64_t seed) {
  SlotIds ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = static_cast<int32_t>(3 + random_bits(seed, i) % 20);
  return ids;
}

Tensor as_batch(const SlotIds& ids) { return {ids, {1, std::ssize(ids)}}; }

class SharedDecoder : public testing::TestWithParam<const char*> {};

TEST_P(SharedDecoder, GivesEachTextItsOwnScores) {
  const LanguageModel model = LanguageModel::load(golden(GetParam()));
  const bool continues = model.info().structure == TransformerKind::Decoder;
  language::Slots slots(language::Model::of(model), 3, 96, {}, 8);
  struct Text {
    int64_t slot;
    int64_t first_step;
    int64_t steps;
    SlotIds prompt;
    SlotIds fed;
    std::vector<float> scores;
  };
  // The third takes over a slot that has been used, and the fourth makes all of them grow.
  std::vector<Text> texts{{0, 0, 3, slot_ids(5, 1)},
                          {1, 1, 12, slot_ids(1, 2)},
                          {0, 4, 4, slot_ids(2, 3)},
                          {2, 6, 3, slot_ids(19, 4)}};
  for (int64_t step = 0; step < 13; ++step) {
    SlotIds ids(step < 1 ? 1 : step < 9 ? 3 : 2, 0);
    const auto is_active = [&](const Text& text) {
      return step >= text.first_step && step < text.first_step + text.steps;
    };
    for (Text& text : texts) {
      if (step == text.first_step + text.steps) slots.end(text.slot);
      if (!is_active(text)) continue;
      ids[text.slot] = step == text.first_step ? slots.start(text.slot, text.prompt)
                                               : slot_ids(1, step * 4 + text.slot)[0];
      text.fed.push_back(ids[text.slot]);
    }
    const Tensor scores = slots.step(ids);
    for (Text& text : texts) {
      if (!is_active(text)) continue;
      std::ranges::copy(slice(scores, 0, text.slot, text.slot + 1).to_vector(),
                        std::back_inserter(text.scores));
    }
  }
  for (const Text& text : texts) {
    SlotIds all = text.prompt;
    all.insert(all.end(), text.fed.begin() + 1, text.fed.end());
    const Tensor want =
        continues
            ? slice(model.forward({as_batch(all)}), 1, -text.steps, INT32_MAX)
            : model.forward({.ids = as_batch(text.prompt), .decoder_ids = as_batch(text.fed)});
    EXPECT_TRUE(all_close(Tensor(text.scores, want.shape()), want, {.of_typical = 1e-4}))
        << text.first_step;
  }
}

INSTANTIATE_TEST_SUITE_P(EachWriter, SharedDecoder,
                         testing::Values("gpt2", "llama", "t5", "m2m100"));

}  // namespace
}  // namespace impel::test
