#include "impel/language_model.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "formats/json.h"
#include "impel/random.h"
#include "models/language/config.h"
#include "models/language/weights.h"
#include "nn/compact.h"
#include "nn/named.h"

namespace impel {
namespace language {
namespace {

// Whether the checkpoint's classifier was trained for the labels that are now wanted.
bool keeps_classifier(const Config& config, const LanguageModelOptions& options,
                      const Design& design) {
  const text::Field classes = config["architectures"];
  return !classes.is_null() && classes.size() > 0 && classes.at(0).text() == design.architecture &&
         (options.labels.empty() || options.labels == read_labels(config));
}

void check_ids(std::string_view what, const Tensor& ids, const LanguageModelInfo& info) {
  if (!ids.defined()) fail("the model needs {}", what);
  if (ids.rank() != 2 || !is_integer(ids.dtype()) || ids.dim(1) == 0) {
    fail("the {} must be integers [batch, length], not {}", what, ids.type());
  }
  if (ids.dim(1) > info.context) {
    fail("{} tokens are more than the model's context of {}", ids.dim(1), info.context);
  }
}

std::string config_of(const Model& model) {
  const LanguageModelInfo& info = model.design.info;
  Json config = Json::parse(model.config);
  pretrained::describe_head(config, model.design.architecture, info.labels);
  if (info.head == HeadKind::Sequence) {
    constexpr std::array kProblems{"single_label_classification", "multi_label_classification",
                                   "regression"};
    config["problem_type"] = kProblems.at(static_cast<size_t>(info.scores));
  }
  if (info.weight_format) {
    config["quantization_config"] = {{"quant_method", "impel"},
                                     {"format", name_of(*info.weight_format)}};
  }
  // T5's says whether its outputs are scaled, and its weights alone show whether they are tied.
  if (info.family == "t5") {
    config["tie_word_embeddings"] = config["scale_decoder_outputs"] = model.design.head.scale != 1;
  } else if (info.head == HeadKind::MaskedToken || info.head == HeadKind::NextToken) {
    config["tie_word_embeddings"] = model.design.head.tied;
  }
  return write_json(config, "the model's config");
}

}  // namespace

LanguageModelInfo peek(std::string_view model, HubOptions hub) {
  HubOptions only_config = hub;
  only_config.files = ModelFiles::Config;
  const Path folder = locate_model(model, only_config);
  if (holds_adapter(folder)) return LanguageModel::load(model, {.hub = std::move(hub)}).info();
  const Path path = pretrained::config_in(folder);
  const text::Document document(MappedFile(path).text(), path.string());
  const Config config(document.root());
  return read_design(config, {.head = usable_head(config)}).info;
}

std::unique_ptr<Model> load_folder(const Path& folder, const LanguageModelOptions& options,
                                   bool head_follows) {
  const Path path = pretrained::config_in(folder);
  const std::string json(MappedFile(path).text());
  const text::Document document(json, path.string());
  const Config config(document.root());
  Design design = read_design(config, options);
  design.info.folder = folder;
  if (options.hub.files == ModelFiles::AllButWeights) {
    return std::make_unique<Model>(std::move(design), json);
  }

  Weights weights = read_weights(folder, design);
  if (design.head.tied && has_own_output(weights, design)) design.head.tied = false;
  const bool is_same = keeps_classifier(config, options, design);
  if (!design.info.labels.empty() && !is_same) {
    const std::string output = design.head.output;
    std::erase_if(weights.tensors,
                  [&](const auto& entry) { return nn::matches(output, entry.first); });
  }
  auto model = std::make_unique<Model>(std::move(design), json);
  const bool may_be_new = !is_same && model->design.info.structure == TransformerKind::Encoder &&
                          (options.head || !options.labels.empty());
  const std::vector<std::string> fresh = load_weights(*model, std::move(weights), may_be_new);
  model->has_new_head = !fresh.empty();
  if (model->has_new_head && !head_follows && options.on_notice) {
    options.on_notice(fmt::format("the head is new, and has yet to learn: {} start at random",
                                  first_few(fresh, 4)));
  }
  if (const Path generation = folder / "generation_config.json"; is_file(generation)) {
    model->generation = MappedFile(generation).text();
  }
  return model;
}

}  // namespace language

LanguageModel::LanguageModel(std::unique_ptr<language::Model> model) : model_(std::move(model)) {}
LanguageModel::LanguageModel(LanguageModel&&) noexcept = default;
LanguageModel& LanguageModel::operator=(LanguageModel&&) noexcept = default;
LanguageModel::~LanguageModel() = default;

LanguageModel LanguageModel::load(std::string_view model, const LanguageModelOptions& options) {
  const Path folder = locate_model(model, options.hub);
  const bool is_adapter = language::holds_adapter(folder);
  LanguageModel loaded(is_adapter ? language::load_adapter(folder, options)
                                  : language::load_folder(folder, options));
  if (!is_adapter) {
    loaded.model_->origin =
        path_exists(model) ? std::filesystem::weakly_canonical(model).string() : std::string(model);
  }
  loaded.set_training(false);
  return loaded;
}

LanguageModel LanguageModel::from_config(std::string_view json,
                                         const LanguageModelOptions& options) {
  const text::Document document(json, "the config");
  return LanguageModel(std::make_unique<language::Model>(
      language::read_design(language::Config(document.root()), options), std::string(json)));
}

void LanguageModel::visit(nn::Visitor& visitor) { visitor.child("", model_->network); }

const LanguageModelInfo& LanguageModel::info() const { return model_->design.info; }

Tensor LanguageModel::forward(const TextInputs& inputs) const {
  language::check_ids("ids", inputs.ids, info());
  if (info().structure == TransformerKind::EncoderDecoder) {
    language::check_ids("decoder_ids", inputs.decoder_ids, info());
  } else if (inputs.decoder_ids.defined()) {
    fail("decoder_ids are for an encoder-decoder, which {} is not", info().family);
  }
  return model_->network.forward(inputs);
}

void LanguageModel::add_lora(nn::LoraOptions options) {
  language::add_adapter(*model_, std::move(options));
}

void LanguageModel::merge_lora() {
  if (!info().is_adapted) return;
  nn::merge_lora(*this);
  model_->design.info.is_adapted = false;
  model_->origin.clear();
}

void LanguageModel::quantize(nn::WeightFormat format) {
  if (const auto known = info().weight_format) {
    fail("the model is quantised already, to {}", name_of(*known));
  }
  merge_lora();
  const std::optional<language::Stack>& decoder = model_->network.decoder;
  nn::quantize(*this, format,
               decoder ? nn::NormedInputs{decoder->token_weights(), decoder->last_gains()}
                       : nn::NormedInputs{});
  model_->design.info.weight_format = format;
  model_->origin.clear();
}

SavedModel LanguageModel::description() const {
  SavedModel saved{.config = info().is_adapted ? model_->adapter : language::config_of(*model_),
                   .labels = info().labels,
                   .is_adapter = info().is_adapted};
  if (!model_->generation.empty()) saved.files["generation_config.json"] = model_->generation;
  return saved;
}

void LanguageModel::save(const Path& folder) const {
  SavedModel saved = description();
  saved.weights = nn::values_of(saved.is_adapter ? nn::unfrozen_state(*this) : state());
  CheckpointWriter(folder).save_model(saved);
}

}  // namespace impel
