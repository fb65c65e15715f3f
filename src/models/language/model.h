// What a LanguageModel holds.
#pragma once
#include "models/language/network.h"

namespace impel::language {

struct Model {
  Model(Design given, std::string json)
      : design(std::move(given)), network(design), config(std::move(json)) {
    if (design.info.weight_format) nn::quantize(network, *design.info.weight_format);
  }

  [[nodiscard]] static const Model& of(const LanguageModel& model) { return *model.model_; }
  [[nodiscard]] static Model& of(LanguageModel& model) { return *model.model_; }

  Design design;
  Network network;
  std::string config;      ///< As it was read.
  std::string generation;  ///< The text of generation_config.json, or empty.
  std::string origin;      ///< The hub id or the folder whose weights it has, or empty.
  std::string adapter;     ///< The text of adapter_config.json, while it is adapted.
  bool has_new_head = false;
};

/// What the model of that name is, for which only an adapter needs more than its config.
[[nodiscard]] LanguageModelInfo peek(std::string_view model, HubOptions hub);

/// Opens a whole model's folder.
[[nodiscard]] std::unique_ptr<Model> load_folder(const std::filesystem::path& folder,
                                                 const LanguageModelOptions& options,
                                                 bool head_follows = false);

[[nodiscard]] bool holds_adapter(const std::filesystem::path& folder);
/// Opens an adapter's folder, and its base model.
[[nodiscard]] std::unique_ptr<Model> load_adapter(const std::filesystem::path& folder,
                                                  const LanguageModelOptions& options);
void add_adapter(Model& model, nn::LoraOptions options);

}  // namespace impel::language
