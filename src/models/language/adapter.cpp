// LoRA adapters, in PEFT's format.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "formats/checkpoint_names.h"
#include "formats/json.h"
#include "impel/safetensors.h"
#include "models/language/config.h"
#include "models/language/model.h"
#include "nn/linears.h"
#include "nn/named.h"

namespace impel::language {
namespace {

constexpr std::string_view kFirstFactor = ".lora_A.weight";

void check_supported(const Config& config) {
  if (config["peft_type"].text() != "LORA") config["peft_type"].unsupported("LORA");
  if (config["bias"].text_or("none") != "none") config["bias"].unsupported("none");
  config.lack({"use_dora", "rank_pattern", "alpha_pattern", "lora_bias", "layer_replication",
               "alora_invocation_tokens", "target_parameters", "trainable_token_indices"});
  // The other ways change the base model's weights too.
  const text::Field start = config["init_lora_weights"];
  if (start.is_text() && start.text() != "gaussian") start.unsupported("true, false, gaussian");
}

nn::NamedTensors read_tensors(const Path& folder) {
  const Path path = folder / kAdapterWeightsName;
  if (!path_exists(path) && path_exists(folder / "adapter_model.bin")) {
    fail(
        "{}: has its weights only as a pickle, which is never read. If you trust it, load it in "
        "PEFT and call save_pretrained(FOLDER), which writes safetensors.",
        folder.string());
  }
  nn::NamedTensors tensors;
  for (const auto& [name, tensor] : load_safetensors(path).tensors) {
    tensors[without_adapter_prefix(name)] = tensor;
  }
  return tensors;
}

// PEFT keeps no labels, so unless Impel wrote the folder they are only counted.
void find_labels(const Path& folder, const nn::NamedTensors& tensors,
                 LanguageModelOptions& options) {
  if (is_file(folder / kDescriptionName)) options.labels = load_description(folder).labels;
  for (const char* name : {"classifier.weight", "classifier.out_proj.weight"}) {
    const auto found = tensors.find(name);
    if (!options.labels.empty() || found == tensors.end() || found->second.rank() != 2) continue;
    for (int64_t i = 0; i < found->second.dim(0); ++i) {
      options.labels.push_back(fmt::format("LABEL_{}", i));
    }
  }
}

std::string base_of(const Config& config) {
  const std::string name(config["base_model_name_or_path"].text());
  const std::string_view revision = config["revision"].text_or("");
  return revision.empty() || path_exists(name) ? name : fmt::format("{}@{}", name, revision);
}

Json task_of(const LanguageModelInfo& info) {
  if (info.head == HeadKind::Sequence) return "SEQ_CLS";
  if (info.head == HeadKind::Token) return "TOKEN_CLS";
  if (info.head != HeadKind::NextToken) return nullptr;
  return info.structure == TransformerKind::Decoder ? "CAUSAL_LM" : "SEQ_2_SEQ_LM";
}

// The modules of a head that is trained whole. PEFT always takes "classifier" as one.
std::set<std::string> head_modules(Model& model) {
  std::set<std::string> names;
  if (model.design.info.labels.empty()) return names;
  for (const auto& [name, layer] : nn::linears_of(model.network.head.value())) {
    names.insert(name.starts_with("classifier.") ? "classifier" : name);
  }
  return names;
}

}  // namespace

bool holds_adapter(const Path& folder) { return is_file(folder / kAdapterConfigName); }

void add_adapter(Model& model, nn::LoraOptions options) {
  if (model.design.info.is_adapted) fail("the model has a LoRA adapter already; merge it first");
  if (model.origin.empty()) {
    fail("LoRA adapts a model that was loaded. Save this one first, and load that folder.");
  }
  if (model.has_new_head && model.design.info.labels.empty()) {
    fail("{}: has no head for masked tokens, and an adapter cannot hold one", model.origin);
  }
  std::set<std::string> in_head;
  if (model.network.head) {
    for (const auto& [name, layer] : nn::linears_of(*model.network.head)) in_head.insert(name);
  }
  // By their whole names, since a head's layer may end as those of the blocks do.
  std::vector<std::string> targets;
  for (const auto& [name, layer] : nn::targets_in(model.network, options.targets)) {
    if (!in_head.contains(name)) targets.push_back(name);
  }
  if (targets.empty()) fail("LoRA's targets must be outside the head");
  options.targets = targets;
  nn::add_lora(model.network, options);
  const std::set<std::string> whole = head_modules(model);
  for (const std::string& name : whole) model.network.unfreeze(name);

  const size_t at = path_exists(model.origin) ? std::string::npos : model.origin.find('@');
  const StackDesign& stack = model.design.encoder ? *model.design.encoder : *model.design.decoder;
  const Json config{
      {"peft_type", "LORA"},
      {"task_type", task_of(model.design.info)},
      {"base_model_name_or_path", model.origin.substr(0, at)},
      {"revision", at == std::string::npos ? Json() : Json(model.origin.substr(at + 1))},
      {"r", options.rank},
      {"lora_alpha", options.alpha.value_or(2 * static_cast<double>(options.rank))},
      {"lora_dropout", options.dropout},
      {"fan_in_fan_out", stack.transposed},
      {"bias", "none"},
      {"inference_mode", true},
      {"target_modules", targets},
      {"modules_to_save", whole.empty() ? Json() : Json(whole)}};
  model.adapter = write_json(config, kAdapterConfigName);
  model.design.info.is_adapted = true;
}

std::unique_ptr<Model> load_adapter(const Path& folder, const LanguageModelOptions& options) {
  const std::string json(MappedFile(folder / kAdapterConfigName).text());
  const text::Document document(json, (folder / kAdapterConfigName).string());
  const Config config(document.root());
  check_supported(config);
  nn::NamedTensors tensors = read_tensors(folder);

  LanguageModelOptions own{.head = options.head,
                           .scores = options.scores,
                           .hub = options.hub,
                           .on_notice = options.on_notice};
  const std::string_view task = config["task_type"].text_or("");
  const bool has_labels = task == "SEQ_CLS" || task == "TOKEN_CLS";
  if (has_labels) {
    own.head = task == "SEQ_CLS" ? HeadKind::Sequence : HeadKind::Token;
    find_labels(folder, tensors, own);
  }
  if (options.head.value_or(own.head.value_or(HeadKind::None)) !=
          own.head.value_or(HeadKind::None) ||
      (!options.labels.empty() && options.labels != own.labels)) {
    fail("{}: the adapter was trained for another task or other labels", folder.string());
  }
  const std::string base = base_of(config);
  std::unique_ptr<Model> model = load_folder(locate_model(base, options.hub), own, has_labels);

  const auto rank = static_cast<double>(config.size("r", 8));
  nn::LoraOptions lora{.rank = config.size("r", 8),
                       .alpha = config.positive("lora_alpha", 8) *
                                (config["use_rslora"].flag_or(false) ? std::sqrt(rank) : 1),
                       .dropout = config.dropout("lora_dropout", 0)};
  // The model that PEFT wrapped may have had the base's prefix where ours has none.
  const std::string& prefix = model->design.prefix;
  nn::NamedTensors entries;
  for (const auto& [stored, tensor] : tensors) {
    const bool strips = model->design.info.head == HeadKind::None && stored.starts_with(prefix);
    const std::string name = stored.substr(strips ? prefix.size() : 0);
    entries[name] = tensor;
    if (name.ends_with(kFirstFactor)) {
      lora.targets.push_back(name.substr(0, name.size() - kFirstFactor.size()));
    }
  }
  try {
    if (lora.targets.empty()) fail("it holds no LoRA weights");
    nn::add_lora(model->network, lora);
    for (const auto& [name, tensor] : entries) model->network.unfreeze(name);
    nn::load_values(nn::unfrozen_state(model->network), entries);
    if (has_labels && !entries.contains(model->design.head.output + ".weight")) {
      fail("it has no '{}.weight'", model->design.head.output);
    }
  } catch (const Error& error) {
    fail("{}: does not match {}: {}", folder.string(), base, error.what());
  }
  model->origin = base;
  model->adapter = json;
  model->design.info.is_adapted = true;
  if (is_file(folder / "tokenizer.json")) model->design.info.folder = folder;
  return model;
}

}  // namespace impel::language
