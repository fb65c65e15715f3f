#include "jobs/commands/model_names.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/files.h"
#include "impel/image_model.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/table/jobs.h"
#include "jobs/commands/text/presets.h"
#include "text/field.h"

namespace impel {
namespace {

bool is_for_images(std::string_view name) {
  return is_own_architecture(name) || std::ranges::count(ImageModel::names(), name) > 0;
}

ModelKind kind_named(std::string_view architecture) {
  return architecture == "unet" ? ModelKind::Segmenter : ModelKind::Classifier;
}

ModelKind kind_in(const Path& folder) {
  const Path config = folder / "config.json";
  if (!is_file(config)) {
    return is_file(folder / "adapter_config.json") ? ModelKind::Text : ModelKind::Classifier;
  }
  if (is_image_model(folder)) return ModelKind::Classifier;
  const text::Document document(MappedFile(config).text(), config.string());
  const std::string_view type = document.root()["model_type"].text();
  if (document.root()["input_shape"].is_absent() && !is_own_architecture(type))
    return ModelKind::Text;
  return holds_table_model(folder) ? ModelKind::Table : kind_named(type);
}

// A hub id of that architecture that has been trained, if there is one.
std::string trained_like(const std::string& model) {
  if (const Preset* preset = find_preset(model)) return std::string(preset->trained);
  if (model.starts_with("resnet")) return "microsoft/resnet-" + model.substr(sizeof "resnet" - 1);
  return model.starts_with("vit") ? "google/vit-base-patch16-224" : "";
}

}  // namespace

bool is_built_in(const std::string& model) {
  return is_for_images(model) || find_preset(model) != nullptr;
}

bool is_untrained(const std::string& model) {
  return is_built_in(model) && !holds_checkpoint(model);
}

bool is_own_architecture(std::string_view name) {
  return std::ranges::count(architectures(), name) > 0;
}

ModelKind kind_to_train(const std::string& model, const HubOptions& hub) {
  if (!is_built_in(model)) return kind_of(model, hub);
  return is_for_images(model) ? kind_named(model) : ModelKind::Text;
}

ModelKind kind_of(const std::string& model, HubOptions hub) {
  if (is_untrained(model)) return kind_to_train(model, hub);
  if (is_onnx_model(model)) return kind_of_onnx(model);
  // A bare word is far likelier a slip than one of the hub's oldest names.
  if (!path_exists(model) && model.find_first_of("/-") == std::string::npos) {
    fail(
        "there is no model '{}': it is neither a folder, nor a hub id such as OWNER/NAME, nor one "
        "of {}, {}, {}",
        model, fmt::join(architectures(), ", "), fmt::join(ImageModel::names(), ", "),
        fmt::join(preset_names(), ", "));
  }
  hub.files = ModelFiles::Config;
  return kind_in(locate_model(model, hub));
}

void refuse_untrained(const std::string& model) {
  if (!is_untrained(model)) return;
  const std::string trained = trained_like(model);
  fail(
      "{0} is an architecture, with no trained weights. Train one with 'impel train {0}', and "
      "give its folder{1}.",
      model, trained.empty() ? "" : ", or give a hub id such as " + trained);
}

void refuse_nameless(const std::string& model) {
  fail("{0}: is not an ONNX model, whose tensors have names. Make one with 'impel export {0}'.",
       model);
}

void refuse_text_options(const TextOptions& options, const std::string& model) {
  if (options.text.empty() && !options.prefix && !options.max_length) return;
  fail("{}: takes images, but --text, --prefix and --max-length are for text", model);
}

}  // namespace impel
