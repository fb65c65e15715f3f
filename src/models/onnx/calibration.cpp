#include "models/onnx/calibration.h"

#include <utility>

#include "impel/ops.h"

namespace impel::onnx {
namespace {

thread_local Calibration* active_calibration = nullptr;

}  // namespace

Calibration::Calibration() : outer_(std::exchange(active_calibration, this)) {}
Calibration::~Calibration() { active_calibration = outer_; }

Calibration* Calibration::active() { return active_calibration; }

void Calibration::observe(const std::string& name, const Tensor& x) {
  if (x.elements() == 0) return;
  Variable& extremes = extremes_.try_emplace(name, full({2}, -1.0)).first->second;
  extremes.assign(maximum(maximum(extremes, 0), stack({-min(x), max(x)})));
}

std::optional<std::pair<float, float>> Calibration::range_of(const std::string& name) const {
  const auto found = extremes_.find(name);
  if (found == extremes_.end()) return std::nullopt;
  const std::vector<float> extremes = found->second.value().to_vector<float>();
  // Its program may have been compiled and never run.
  if (extremes[0] < 0) return std::nullopt;
  return std::pair(-extremes[0], extremes[1]);
}

// Convolutions in groups gain nothing from integers.
std::optional<ProductWeights> weights_to_quantize(const Import& import, const Step& step) {
  const bool is_conv = step.is("Conv") && step.int_or("group", 1) == 1 && step.input(1) != kNone;
  const std::optional<Weight> matrix = weight_of(import, step);
  if ((!is_conv && !matrix) || step.input(0) == kNone) return std::nullopt;
  const Slot& slot = import.slots[matrix ? matrix->slot : step.input(1)];
  if (slot.role != Slot::Role::Parameter || slot.stored->type != Type::Float) return std::nullopt;
  const Tensor values = slot.variable;
  if (!matrix) return ProductWeights{values, 0};
  const bool in_first = step.int_or("transB", 0) == 0;
  return ProductWeights{matrix->in_first == in_first ? values : transpose(values),
                        in_first ? 1 : 0};
}

}  // namespace impel::onnx
