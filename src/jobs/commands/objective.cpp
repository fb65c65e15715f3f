#include "jobs/commands/objective.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "impel/functional.h"
#include "impel/loader.h"

namespace impel {
namespace {

// Each class then counts for as much as another, and with many labels as much as its absence.
std::vector<float> balanced_weights(const Dataset& data, int64_t classes) {
  std::vector<double> counts(classes);
  double total = 0;
  const bool has_many = is_float(data.fields().back().dtype);
  Loader loader(DatasetPtr(DatasetPtr(), &data), {.shuffle = false});
  while (const std::optional<Tensors> batch = loader.next()) {
    const std::vector<float> targets = batch->back().to_vector();
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] < 0) continue;
      counts.at(has_many ? i % classes : static_cast<size_t>(targets[i])) +=
          has_many ? targets[i] : 1;
      ++total;
    }
  }
  const double even = total / static_cast<double>(classes);
  std::vector<float> weights;
  for (const double count : counts) {
    const double weight = (has_many ? even - count : even) / count;
    weights.push_back(count > 0 && weight > 0 ? static_cast<float>(weight) : 1);
  }
  return weights;
}

nn::Loss weighted_binary_loss(const Tensor& scores, const Tensor& targets, const Tensor& weights) {
  const Tensor wide = cast(scores, DType::F32);
  return {sum(weights * targets * softplus(-wide) + (1 - targets) * softplus(wide)),
          full({}, scores.elements(), DType::I64)};
}

}  // namespace

std::vector<std::string> labels_asked(const TrainJob& job) {
  if (!job.labels.empty() || !job.classes) return job.labels;
  if (*job.classes < 2 || *job.classes > 1 << 20) fail("there cannot be {} classes", *job.classes);
  std::vector<std::string> numbers(*job.classes);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::to_string(i);
  return numbers;
}

Emphasis emphasis_of(const TrainJob& job, const Dataset& data, int64_t classes,
                     double usual_smoothing) {
  if (classes == 1 && !is_float(data.fields().back().dtype)) {
    fail("there is only one class, so there is nothing to learn");
  }
  Emphasis emphasis{.label_smoothing = job.label_smoothing.value_or(usual_smoothing)};
  if (!(emphasis.label_smoothing >= 0 && emphasis.label_smoothing < 1)) {
    fail("the label smoothing must be from 0 to less than 1, not {}", emphasis.label_smoothing);
  }
  if (job.label_smoothing > 0 && is_float(data.fields().back().dtype)) {
    fail("label smoothing is for targets that are one class each");
  }
  if (job.class_weights.empty() && !job.balance_classes) return emphasis;
  if (classes == 0) fail("class weights are for a task that has classes");
  if (job.balance_classes) {
    if (!job.class_weights.empty()) fail("class weights are either given or balanced");
    emphasis.class_weights = balanced_weights(data, classes);
    return emphasis;
  }
  for (const double given : job.class_weights) {
    const float weight = emphasis.class_weights.emplace_back(given);
    if (weight < 0 || !std::isfinite(weight))
      fail("a class weight must be from 0 up, not {}", given);
  }
  if (std::ssize(job.class_weights) != classes) {
    fail("there are {} classes, but {} class weights", classes, job.class_weights.size());
  }
  return emphasis;
}

Task labelling_task(const nn::Module& model, ScoreKind scores, const Emphasis& emphasis) {
  if (scores == ScoreKind::Numbers) return {.loss = nn::mse_loss, .metrics = {rmse()}};
  const std::vector<float>& numbers = emphasis.class_weights;
  const Tensor weights = numbers.empty() ? Tensor() : Tensor(numbers, {std::ssize(numbers)});
  if (scores == ScoreKind::ManyLabels) {
    const auto loss = [&model, weights](const Tensor& output, const Tensor& target) {
      return model.training() && weights.defined() ? weighted_binary_loss(output, target, weights)
                                                   : nn::binary_cross_entropy_loss(output, target);
    };
    return {.loss = loss, .metrics = {multi_label_f1(), subset_accuracy()}};
  }
  const nn::CrossEntropyLoss shaped{.label_smoothing = emphasis.label_smoothing,
                                    .class_weights = weights};
  const auto loss = [&model, shaped](const Tensor& output, const Tensor& target) {
    return (model.training() ? shaped : nn::CrossEntropyLoss{})(output, target);
  };
  return {.loss = loss, .metrics = {accuracy()}, .confusion = true};
}

Prediction interpret(std::span<const float> outputs, const std::vector<std::string>& labels,
                     ScoreKind scores) {
  using Kind = Prediction::Kind;
  if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); })) {
    fail<RunError>(
        "the model's outputs are not finite. Its weights may be damaged, or overflow fp16.");
  }
  if (scores == ScoreKind::Numbers)
    return {.kind = Kind::Values, .values = {outputs.begin(), outputs.end()}};
  if (scores == ScoreKind::ManyLabels) {
    Prediction chosen{.kind = Kind::Labels};
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] <= 0) continue;
      chosen.labels.push_back(labels[i]);
      chosen.values.push_back(1 / (1 + std::exp(-outputs[i])));
    }
    return chosen;
  }
  const int64_t best = std::ranges::max_element(outputs) - outputs.begin();
  double total = 0;
  for (const float output : outputs) total += std::exp(output - outputs[best]);
  Prediction chosen{.label = labels[best], .index = best, .score = 1 / total};
  for (const float output : outputs)
    chosen.values.push_back(std::exp(output - outputs[best]) / total);
  return chosen;
}

}  // namespace impel
