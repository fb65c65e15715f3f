// The commands on arrays in memory, and a model that is kept for many calls.
#include "formats/scratch.h"
#include "impel/impel.h"

namespace impel::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class InMemory : public Scratch {
 protected:
  InMemory() {
    const UseGenerator random{Generator(3)};
    x = normal({200, 6});
    arrays = {{"x", x}, {"y", argmax(slice(x, 1, 0, 3))}};
  }

  [[nodiscard]] TrainJob job(const char* out) const {
    return {
        .model = "mlp", .report = false, .options = {.steps = 40, .checkpoint = {folder / out}}};
  }

  [[nodiscard]] std::string trained() const {
    TrainJob work = job("model");
    work.arrays = arrays;
    return run_train(work).setup.folder;
  }

  Tensor x;
  NamedArrays arrays;
};

TEST_F(InMemory, ArraysTrainAndScoreAsTheirFileDoes) {
  const std::string model = trained();
  TrainJob from_file = job("other");
  save_npz(from_file.data = folder / "data.npz", arrays);
  run_train(from_file);
  EXPECT_TRUE(contents_of(folder / "other/model.safetensors") ==
              contents_of(folder / "model/model.safetensors"));
  EXPECT_EQ(run_eval({.model = model, .arrays = arrays}),
            run_eval({.model = model, .data = from_file.data}));

  from_file.arrays = arrays;
  EXPECT_THAT([&] { run_train(from_file); }, ThrowsMessage<Error>(HasSubstr("either as a path")));
  arrays["y"] = zeros({7}, DType::I64);
  EXPECT_THAT([&] { return array_split(arrays); },
              ThrowsMessage<Error>(HasSubstr("the array 'y': holds 7")));
}

TEST_F(InMemory, ALoadedModelAnswersAsPredictDoesAndCompilesOnce) {
  PredictJob asked{.model = trained(), .inputs = {.array = x}};
  std::vector<std::string> want;
  run_predict(asked, [&](const Prediction& each) { want.push_back(to_json(each)); });
  ASSERT_EQ(want.size(), 200);

  int passes = 0;
  asked.options.execution.on_pass = [&](std::string_view, std::string_view) { ++passes; };
  LoadedModel model(asked);
  std::filesystem::remove_all(asked.model);
  for (const bool is_first : {true, false}) {
    passes = 0;
    const std::vector<Prediction> got = model.predict({.array = x});
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < got.size(); ++i)
      EXPECT_THAT(want[i], HasSubstr("\"label\":\"" + got[i].label));
    EXPECT_EQ(passes > 0, is_first);
  }
  EXPECT_FALSE(model.takes_text());
  EXPECT_THAT([&] { return model.predict({.array = zeros({6})}); },
              ThrowsMessage<Error>(HasSubstr("x[None]")));
  EXPECT_THAT([&] { return model.run({}); }, ThrowsMessage<Error>(HasSubstr("not an ONNX model")));
  EXPECT_THAT([&] { std::ignore = model.writer(); },
              ThrowsMessage<Error>(HasSubstr("does not write")));
}

TEST_F(InMemory, ScoringPredictingAndPlanningCanBeCancelled) {
  const std::string model = trained();
  int asked = 0;
  const EvaluateOptions options{.batch_size = 10, .cancelled = [&] { return ++asked % 3 == 0; }};
  const EvalJob scoring{.model = model, .arrays = arrays, .options = options};
  EXPECT_THROW(std::ignore = run_eval(scoring), Cancelled);
  int answered = 0;
  const PredictJob predicting{.model = model, .inputs = {.array = x}, .options = options};
  EXPECT_THROW(run_predict(predicting, [&](const Prediction&) { ++answered; }), Cancelled);
  EXPECT_EQ(answered, 20);
  PlanJob planning{.gpu = "t4"};
  planning.work.model = "mlp";
  planning.work.options.cancelled = [] { return true; };
  EXPECT_THROW(std::ignore = run_plan(planning), Cancelled);
  nn::Linear layer(6, 2);
  EXPECT_THROW(std::ignore = predict(layer, x, options), Cancelled);
}

}  // namespace
}  // namespace impel::test
