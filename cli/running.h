// What the commands that run a model share.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

inline constexpr const char* kAnyModel =
    "A hub id, a folder, an ONNX file, or mlp, cnn, resnet18 to resnet152, vit-tiny to vit-large, "
    "unet, bert-base, bert-large, gpt-tiny, gpt2 or transformer";
inline constexpr const char* kTrainedModel =
    "A hub id, an ONNX file, or the folder of a trained model";

/// --text, --prefix and --max-length, and for data that has answers --target and --task.
void add_text_options(Arguments& arguments, TextOptions& options, bool has_targets);

/// --labels, which may name a file that has one on each line.
void add_labels(Arguments& arguments, std::vector<std::string>& labels);

/// --mean, --std and --resize, and outside training --image-size.
void add_onnx_options(Arguments& arguments, ImageOptions& image, bool with_size);

/// All that says how to score a model, but the model and the data.
void add_scoring_options(Arguments& arguments, EvalJob& job);

void add_quantize(Arguments& arguments, std::optional<nn::WeightFormat>& format);

/// --device, --precision and the like.
void add_execution_options(Arguments& arguments, Execution& execution);
/// Those, and --json and --print-passes.
void add_common_options(Arguments& arguments, Execution& execution, bool& json);

/// "cpu, 2 threads, fp32".
[[nodiscard]] std::string summarize(const Placement& placement);
/// Says on standard error where a job runs and why, and then `more`.
void note_placement(const Placement& placement, std::string_view more = "");
/// Where a job ran and why, and the fallbacks that it took.
[[nodiscard]] nlohmann::ordered_json json_of(const Placement& placement);

/// A line for each on standard error, so that a slow path cannot hide.
void note_fallbacks(const std::vector<Fallback>& taken);
[[nodiscard]] nlohmann::ordered_json json_of(const std::vector<Fallback>& taken);

/// "loss 0.2291, accuracy 91.87%".
[[nodiscard]] std::string summarize(const Evaluation& evaluation);
[[nodiscard]] nlohmann::ordered_json json_of(const Evaluation& evaluation,
                                             const Placement& placement);

}  // namespace impel::cli
