// `Sequential`, and the plain functions that it chains as layers.
#include <algorithm>

#include "base/fail.h"
#include "impel/nn/layers.h"

namespace impel::nn {

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) fail("Lambda: the function is empty.");
}

LeakyReLU::LeakyReLU(double slope)
    : Lambda([=](const Tensor& x) { return leaky_relu(x, slope); }) {}

Softmax::Softmax(int axis) : Lambda([=](const Tensor& x) { return softmax(x, axis); }) {}

Flatten::Flatten(int first, int last)
    : Lambda([=](const Tensor& x) { return flatten(x, first, last); }) {}

MaxPool::MaxPool(const Spatial& window, const PoolOptions& options)
    : Lambda([=](const Tensor& x) { return max_pool(x, window, options); }) {}

AvgPool::AvgPool(const Spatial& window, const PoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool(x, window, options); }) {}

AdaptiveMaxPool::AdaptiveMaxPool(const Spatial& size)
    : Lambda([=](const Tensor& x) { return adaptive_max_pool(x, size); }) {}

AdaptiveAvgPool::AdaptiveAvgPool(const Spatial& size)
    : Lambda([=](const Tensor& x) { return adaptive_avg_pool(x, size); }) {}

Sequential::Sequential(std::initializer_list<Stage> stages) {
  for (const Stage& stage : stages) add(stage);
}

void Sequential::visit(Visitor& visitor) {
  for (const Stage& stage : stages_) visitor.child(stage.name, *stage.layer);
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const Stage& stage : stages_) y = stage.layer->forward(y);
  return y;
}

void Sequential::add(Stage stage) {
  if (stage.name.empty()) stage.name = std::to_string(stages_.size());
  if (!stage.layer) fail("Sequential: stage '{}' is a null pointer.", stage.name);
  if (std::ranges::find(stages_, stage.name, &Stage::name) != stages_.end()) {
    fail("Sequential: there is already a stage named '{}'.", stage.name);
  }
  stages_.push_back(std::move(stage));
}

Layer& Sequential::at(size_t position) {
  if (position >= size()) fail("Sequential: there is no stage {}, among {}.", position, size());
  return *stages_[position].layer;
}

}  // namespace impel::nn
