// `impel inspect`, as a function.
#pragma once
#include <map>

#include "impel/hub.h"
#include "impel/shape.h"

namespace impel {

struct InspectJob {
  std::string model;
  std::map<std::string, int64_t> sizes;  ///< Of an ONNX model's symbolic dimensions.
  HubOptions hub;
  Notify on_notice;
};

struct InspectReport {
  std::string format;
  /// Each as "logits: float[batch, 10]".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, Shape>> parameters;
  /// Of one forward pass on `planned_for`. There are none if its shapes depend on the data.
  std::optional<int64_t> flops;
  std::vector<TensorType> planned_for;
  std::map<std::string, int64_t> ops;  ///< How many nodes an ONNX model has of each.
  std::vector<std::string> stops_running;
  std::vector<std::string> stops_training;
};

[[nodiscard]] InspectReport run_inspect(const InspectJob& job);

}  // namespace impel
