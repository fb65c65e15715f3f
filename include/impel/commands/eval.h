// `impel eval`, as a function.
#pragma once
#include "impel/arrays.h"
#include "impel/commands/image_options.h"
#include "impel/evaluate.h"
#include "impel/hub.h"
#include "impel/text_options.h"

namespace impel {

struct EvalJob {
  std::string model;
  std::filesystem::path data;
  NamedArrays arrays;  ///< In place of `data`, as `array_samples` takes them.
  EvaluateOptions options;
  TextOptions text;   ///< By default, as the model was trained.
  int64_t beams = 1;  ///< Of the translations whose BLEU is taken.
  HubOptions hub;
  Notify on_notice;

  // For an ONNX model, where the file does not say.
  ImageOptions image;
  std::vector<std::string> labels;
  std::string tokenizer;
};

[[nodiscard]] Evaluation run_eval(const EvalJob& job);

}  // namespace impel
