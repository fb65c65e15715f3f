// `impel run`, as a function.
#pragma once
#include <filesystem>

#include "impel/nn/module.h"
#include "impel/notify.h"
#include "impel/task.h"

namespace impel {

struct RunJob {
  std::string model;              ///< An ONNX model.
  std::filesystem::path inputs;   ///< Safetensors or .npz, or .npy for the only input.
  std::filesystem::path outputs;  ///< If given, where they are written: .safetensors or .npz.
  Execution execution;
  Notify on_notice;
};

/// From named tensors to named tensors.
nn::NamedTensors run_graph(const RunJob& job);

}  // namespace impel
