#include <cmath>

#include "formats/scratch.h"
#include "impel/nn/layers.h"
#include "impel/ops.h"
#include "impel/trainer.h"
#include "jobs/run_state.h"
#include "support/devices.h"

namespace impel::test {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

Evaluation count_choices(const Tensor& chosen, const Tensor& labels, int64_t classes,
                         int64_t batch_size, const std::string& device = "cpu") {
  nn::Lambda choose([classes](const Tensor& x) { return one_hot(x, classes); });
  const Task task{.loss = [](const Tensor& x, const Tensor&) { return nn::mse_loss(x, x); },
                  .metrics = {mean_dice(), mean_iou()}};
  return evaluate(choose, task, make_dataset({chosen, labels}),
                  {.batch_size = batch_size, .execution = {.device = device}});
}

TEST(Confusion, GivesTheFiguresOfEachClass) {
  const Evaluation got = count_choices(Tensor({0, 0, 1, 1, 1, 2, 3}, {7}),
                                       Tensor({0, 1, 1, 1, 0, 0, -100}, {7}), 4, 3);
  const Confusion& confusion = got.confusion;
  EXPECT_EQ(confusion, (Confusion{4, {{0, 0, 1}, {0, 1, 1}, {0, 2, 1}, {1, 0, 1}, {1, 1, 2}}}));
  EXPECT_THAT(confusion.support(), ElementsAre(3, 3, 0, 0));
  EXPECT_THAT(confusion.precision(), ElementsAre(0.5, DoubleEq(2 / 3.0), 0, IsNan()));
  EXPECT_THAT(confusion.recall(), ElementsAre(DoubleEq(1 / 3.0), DoubleEq(2 / 3.0), 0, IsNan()));
  EXPECT_THAT(confusion.f1(), ElementsAre(DoubleEq(0.4), DoubleEq(2 / 3.0), 0, IsNan()));
  EXPECT_THAT(confusion.iou(), ElementsAre(0.25, 0.5, 0, IsNan()));
  EXPECT_DOUBLE_EQ(got.metrics.at("mean_dice"), (0.4 + 2 / 3.0) / 3);
  EXPECT_DOUBLE_EQ(got.metrics.at("mean_iou"), 0.25);
}

TEST(Confusion, CountsMasksAndManyClassesExactly) {
  const std::string device = devices_under_test().front().device.name();
  for (const auto& [shape, classes] : {std::pair{Shape{13, 31, 17}, 3}, {Shape{50}, 100'000}}) {
    std::vector<int64_t> chosen;
    std::vector<int64_t> labels;
    std::map<std::pair<int64_t, int64_t>, int64_t> counts;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      chosen.push_back(static_cast<int64_t>(random_bits(1, i) % classes));
      labels.push_back(i % 7 == 0 ? -100 : static_cast<int64_t>(random_bits(2, i) % classes));
      if (labels[i] >= 0) ++counts[{labels[i], chosen[i]}];
    }
    Confusion wanted{classes};
    for (const auto& [pair, count] : counts)
      wanted.cells.push_back({pair.first, pair.second, count});
    EXPECT_EQ(count_choices({chosen, shape}, {labels, shape}, classes, 2, device).confusion,
              wanted);
  }
}

TEST(Confusion, RefusesALabelThatIsNoClass) {
  for (const int label : {-1, 2}) {
    const Tensor labels({0, label}, {2});
    EXPECT_THAT(error_of([&] { return count_choices(zeros({2}, DType::I32), labels, 2, 2); }),
                HasSubstr("1 of the labels are neither from 0 to 1 nor -100"));
  }
}

TEST(Confusion, IsInTheStateToResumeFrom) {
  RunState state;
  state.position.history = {
      {1, Evaluation{.confusion = {3, {{0, 1, 5}, {2, 2, int64_t{1} << 40}}}}},
      {2},
      {3, Evaluation{.confusion = {3, {{1, 0, 1}}}}}};
  EXPECT_EQ(decode_run_state(encode(state, {}, {}), "state").position.history,
            state.position.history);
}

}  // namespace
}  // namespace impel::test
