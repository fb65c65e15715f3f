// `impel quantize`, as a function.
#pragma once
#include "impel/commands/eval.h"
#include "impel/nn/quantize.h"

namespace impel {

struct QuantizeJob {
  /// The model, and how to score it. A language model may do without data.
  EvalJob eval;
  nn::WeightFormat format = nn::WeightFormat::Int8;
  std::filesystem::path out;          ///< A folder for a language model, and else an ONNX file.
  std::filesystem::path calibration;  ///< For the latter, typical data. By default `eval.data`.
};

struct QuantizeReport {
  int64_t bytes_before = 0;  ///< Of the weights.
  int64_t bytes_after = 0;
  std::optional<Evaluation> before;
  std::optional<Evaluation> after;
};

/// Writes a quantised copy of the model; see docs/quantization.md.
QuantizeReport run_quantize(const QuantizeJob& job);

}  // namespace impel
