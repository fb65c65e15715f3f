// The jobs for an ONNX model that takes token ids.
#pragma once
#include "jobs/commands/course.h"

namespace impel {

struct TextReader;

/// The folder of the tokenizer that lies beside `model`. Throws `Error` if there is none.
[[nodiscard]] std::filesystem::path tokenizer_beside(const std::string& model);

[[nodiscard]] Course onnx_text_course(const TrainJob& job);
[[nodiscard]] Evaluation eval_onnx_text(const EvalJob& job);
[[nodiscard]] TextReader onnx_text_reader(const PredictJob& job);

}  // namespace impel
