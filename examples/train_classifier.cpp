// Defines a model and trains it on vectors in memory: which of two spirals is a point on?
#include <impel/impel.h>

#include <cmath>
#include <cstdio>

using namespace impel;

struct Net : nn::Layer {
  nn::Linear input{2, 64};
  nn::Linear hidden{64, 64};
  nn::Linear head{64, 2};

  void visit(nn::Visitor& visitor) override {
    visitor.child("input", input);
    visitor.child("hidden", hidden);
    visitor.child("head", head);
  }
  Tensor forward(const Tensor& x) const override { return head(relu(hidden(relu(input(x))))); }
};

int main() {
  std::vector<std::vector<float>> points;
  std::vector<int64_t> labels;
  for (int i = 0; i < 2000; ++i) {
    const float turn = 1 + static_cast<float>(i) / 250;
    const float radius = i % 2 == 0 ? turn / 4 : -turn / 4;
    points.push_back({radius * std::cos(turn), radius * std::sin(turn)});
    labels.push_back(i % 2);
  }

  Net model;
  nn::AdamW optimizer(model.parameters(), {.learning_rate = 5e-3});
  const Task task{.loss = nn::cross_entropy_loss, .metrics = {accuracy()}};
  const Split data = hold_out(make_dataset(points, labels));
  const TrainResult result = train(model, optimizer, task, data, {.epochs = 30});

  const double score = result.validation->metrics.at("accuracy");
  std::printf("accuracy on held-out points: %.1f%%\n", 100 * score);
  return score > 0.98 ? 0 : 1;
}
