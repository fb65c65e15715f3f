#include "distributed/ranks.h"
#include "impel/commands.h"
#include "impel/ops.h"

namespace impel::test {
namespace {

using Writing = Ranks;

Tokenizer letters() {
  TokenizerTrainer trainer({.kind = VocabularyKind::Characters});
  trainer.add("abcdefghijklmnopqrstuvw");
  return trainer.train();
}

TEST_F(Writing, GivesOneProcesssTextsWhetherRanksDivideLayersOrPrompts) {
  const Tokenizer tokenizer = letters();
  const std::vector<Prompt> prompts{{{5, 9, 2}}, {{7}}, {{3, 3, 8, 12, 4}}};
  const std::string family = size == 4 ? "t5" : "llama";
  for (const int64_t beams : {1, 2}) {
    const auto tokens = [&](const Parallelism& parallel) {
      LanguageModel model = LanguageModel::load("language/golden/" + family);
      GenerateOptions options{.max_tokens = 5, .beams = beams, .parallel = parallel};
      options.execution.threads = 1;
      if (beams == 1) options.temperature = 1;
      std::vector<std::pair<std::string, std::vector<int32_t>>> all;
      for (const Generation& each : generate(model, tokenizer, prompts, options)) {
        all.emplace_back(each.text, each.tokens);
      }
      return all;
    };
    EXPECT_EQ(tokens({.group = world, .tensor_parallel = size % 2 == 0 ? 2 : 1}), tokens({}));
  }
}

TEST_F(Writing, RanksWithOtherRulesOrWeightsAreCaught) {
  if (size == 1) GTEST_SKIP() << "it takes several ranks";
  LanguageModel model = LanguageModel::load("language/golden/llama");
  const auto error_with = [&](GenerateOptions options) {
    options.parallel.group = world;
    return error_of([&] { return generate(model, letters(), "abc", options); });
  };
  EXPECT_THAT(error_with({.repetition_penalty = 1.0 + rank}), testing::HasSubstr("penalties"));
  EXPECT_THAT(error_with({.stop = {std::string(rank + 1, 'e')}}), testing::HasSubstr("stopping"));
  for (Variable& weight : model.trainable()) weight.assign(weight + rank);
  EXPECT_THAT(error_with({}), testing::HasSubstr("fingerprint of the weights"));
}

}  // namespace
}  // namespace impel::test
