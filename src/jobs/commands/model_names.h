// What the name of a model stands for.
#pragma once
#include <string>

#include "base/fail.h"
#include "impel/commands/image_options.h"
#include "impel/hub.h"
#include "impel/onnx.h"
#include "impel/text_options.h"

namespace impel {

// To train, to bench and to plan, a built-in name is always the architecture, so that a run that is
// saved under it can be resumed. Where trained weights are needed, a folder of that name is meant.
[[nodiscard]] bool is_built_in(const std::string& model);
[[nodiscard]] bool is_untrained(const std::string& model);
/// `mlp`, `cnn` or `unet`, whose folders are Impel's own.
[[nodiscard]] bool is_own_architecture(std::string_view name);

/// A classifier takes pictures or arrays. An `mlp` is one until it has been trained on a table.
enum class ModelKind : uint8_t { Text, Table, Classifier, Segmenter, Detector };

/// For a hub id, it fetches the config. Throws `Error` for what can be no model at all.
[[nodiscard]] ModelKind kind_of(const std::string& model, HubOptions hub);
[[nodiscard]] ModelKind kind_to_train(const std::string& model, const HubOptions& hub);

/// Throws `Error` for the name of an architecture, where trained weights are needed.
void refuse_untrained(const std::string& model);

/// Throws the `Error` for a model that is asked to run on named tensors, but is no ONNX model.
[[noreturn]] void refuse_nameless(const std::string& model);

/// Throws `Error` if any that only text has is given to a `model` of images.
void refuse_text_options(const TextOptions& options, const std::string& model);

/// Throws `Error` if a job to score or to predict gives what only an ONNX file may lack.
void check_onnx_options(const auto& job, ModelKind kind) {
  const bool has_own = job.image != ImageOptions{} || !job.labels.empty() || !job.tokenizer.empty();
  if (has_own && !is_onnx_model(job.model)) {
    fail("{}: has its own labels and preprocessing; those flags are for an ONNX model", job.model);
  }
  if (!job.tokenizer.empty() && kind != ModelKind::Text) {
    fail("{}: takes no token ids, so it needs no --tokenizer", job.model);
  }
  if (!job.labels.empty() && kind == ModelKind::Table) {
    fail("{}: has the labels of its table; leave --labels out", job.model);
  }
  if (job.image != ImageOptions{} && (kind == ModelKind::Text || kind == ModelKind::Table)) {
    fail("{}: takes no pictures, so it needs no flags for them", job.model);
  }
}

}  // namespace impel
