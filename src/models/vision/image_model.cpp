#include "impel/image_model.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "models/vision/model.h"

namespace impel {
namespace vision {
namespace {

constexpr size_t kImageNetClasses = 1000;
// timm keeps ImageNet's class names in its package. This model's config has them in the same order.
constexpr std::string_view kImageNetNames = "microsoft/resnet-50";
// Small, so that a new head's first gradients do not disturb a trained backbone.
constexpr double kHeadDeviation = 0.01;

void notify(const ImageModelOptions& options, const std::string& notice) {
  if (options.on_notice) options.on_notice(notice);
}

void check_options(const ImageModelOptions& options) {
  const auto check = [](std::string_view what, std::optional<int64_t> value, int64_t most) {
    if (value && (*value < 1 || *value > most))
      fail("{} must be from 1 to {}, not {}", what, most, *value);
  };
  check("the image size", options.image_size, kLargestImage);
  check("the number of channels", options.channels, kMostChannels);
  if (!options.labels.empty())
    check("the number of labels", std::ssize(options.labels), pretrained::kMostLabels);
}

Settings settings_in(const Path& folder, const ImageModelOptions& options) {
  Settings settings{folder, std::string(MappedFile(pretrained::config_in(folder)).text())};
  const Design design = read_settings(settings);
  if (design.library == Library::Timm) return settings;
  if (path_exists(folder / kProcessorFile)) {
    settings.processor = MappedFile(folder / kProcessorFile).text();
  } else {
    settings.processor = usual_processor(design);
    notify(options, fmt::format("{} has no {}, so pictures are prepared as is usual for a {}",
                                folder.string(), kProcessorFile, design.info.family));
  }
  return settings;
}

// As timm does, takes 1,000 classes without names to be ImageNet's.
void name_classes(Design& design, const ImageModelOptions& options) {
  if (design.names_labels || design.info.labels.size() != kImageNetClasses) return;
  if (!options.labels.empty() && options.labels.size() != kImageNetClasses) return;
  HubOptions hub = options.hub;
  hub.files = ModelFiles::Config;
  try {
    const Path path = download_model(kImageNetNames, hub).folder / "config.json";
    const text::Document document(MappedFile(path).text(), path.string());
    std::vector<std::string> names = read_labels(Config(document.root()));
    if (names.size() != kImageNetClasses) fail("{}: has {} labels", path.string(), names.size());
    design.info.labels = std::move(names);
    design.names_labels = true;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    notify(options,
           fmt::format("the classes go by number, for want of ImageNet's names: {}", error.what()));
  }
}

Changes changes_to(const Design& design, const ImageModelOptions& options) {
  Changes changes{options.labels, options.multi_label};
  if (options.labels.empty() && design.names_labels) {
    changes = {design.info.labels, design.info.multi_label};
  }
  const Preprocessing& input = design.info.preprocessing;
  if (options.channels != input.channels) changes.channels = options.channels;
  if (!options.image_size) return changes;
  const Extent size{*options.image_size, *options.image_size};
  const auto* vit = std::get_if<VitDesign>(&design.backbone);
  if (size == Extent{input.height, input.width} && (vit == nullptr || size == vit->image))
    return changes;
  if (vit != nullptr &&
      (size.height % vit->patch.height != 0 || size.width % vit->patch.width != 0)) {
    fail("{} cuts pictures into patches of {}x{}, so the image size cannot be {}",
         design.info.architecture, vit->patch.height, vit->patch.width, size.height);
  }
  changes.image_size = options.image_size;
  return changes;
}

std::string head_name_of(const Design& design) {
  const bool is_vit = design.info.family == "vit";
  if (design.library == Library::Timm) return is_vit ? "head" : "fc";
  return is_vit ? "classifier" : "classifier.1";
}

}  // namespace

Model::Model(Settings given)
    : settings(std::move(given)),
      design(read_settings(settings)),
      backbone(std::visit([&](const auto& each) { return make_backbone(each, design); },
                          design.backbone)),
      base_name(design.library == Library::Timm ? "" : design.info.family),
      head_name(head_name_of(design)) {
  const Preprocessing& input = design.info.preprocessing;
  const auto* vit = std::get_if<VitDesign>(&design.backbone);
  if (vit != nullptr && vit->image != Extent{input.height, input.width}) {
    fail("{}: gives pictures of {}x{}, but the image_size in config.json is {}x{}",
         (settings.folder / kProcessorFile).string(), input.height, input.width, vit->image.height,
         vit->image.width);
  }
  if (design.info.labels.empty()) return;
  head = pretrained::make_linear(
      head_name, {backbone.features, std::ssize(design.info.labels), kHeadDeviation});
}

void Model::visit(nn::Visitor& visitor) const {
  visitor.child(head ? base_name : "", *backbone.layer);
  head.visit(visitor);
}

}  // namespace vision

ImageModel::ImageModel(std::unique_ptr<vision::Model> model) : model_(std::move(model)) {}
ImageModel::ImageModel(ImageModel&&) noexcept = default;
ImageModel& ImageModel::operator=(ImageModel&&) noexcept = default;
ImageModel::~ImageModel() = default;

ImageModel ImageModel::load(std::string_view model, const ImageModelOptions& options) {
  vision::check_options(options);
  const vision::Settings settings = vision::settings_in(locate_model(model, options.hub), options);
  vision::Design stored = read_settings(settings);
  vision::name_classes(stored, options);
  if (stored.gives_numbers && !stored.info.labels.empty() && options.labels.empty()) {
    fail("{}: problem_type: the head is for regression, which Impel lacks for images",
         (settings.folder / "config.json").string());
  }
  ImageModel loaded(std::make_unique<vision::Model>(
      rewrite(settings, stored, vision::changes_to(stored, options))));
  const bool is_new =
      !options.labels.empty() && (options.labels != stored.info.labels || stored.gives_numbers);
  loaded.model_->design.info.has_new_head = is_new;
  if (options.hub.files != ModelFiles::AllButWeights) load_weights(*loaded.model_, stored);
  if (is_new) {
    vision::notify(options, fmt::format("the head is new, and has yet to learn its {} labels",
                                        options.labels.size()));
  }
  loaded.set_training(false);
  return loaded;
}

ImageModel ImageModel::create(std::string_view name, const ImageModelOptions& options) {
  vision::check_options(options);
  const vision::Settings settings =
      vision::built_in_settings(name, options.image_size.value_or(224));
  vision::Design design = read_settings(settings);
  design.info.multi_label = options.multi_label;
  for (size_t i = 0; i < vision::kImageNetClasses; ++i)
    design.info.labels.push_back(std::to_string(i));
  ImageModel created(std::make_unique<vision::Model>(
      rewrite(settings, design, vision::changes_to(design, options))));
  created.model_->design.info.has_new_head = true;
  return created;
}

std::vector<std::string> ImageModel::names() { return vision::built_in_names(); }

void ImageModel::visit(nn::Visitor& visitor) { model_->visit(visitor); }

const ImageModelInfo& ImageModel::info() const { return model_->design.info; }

Tensor ImageModel::embed(const Tensor& images) const {
  const int64_t channels = info().preprocessing.channels;
  if (images.rank() != 4 || images.dim(1) != channels || !is_float(images.dtype())) {
    fail("{} takes standardised floats [batch, {}, height, width], not {}", info().architecture,
         channels, images.type());
  }
  return model_->backbone.layer->forward(images);
}

Tensor ImageModel::forward(const Tensor& images) const {
  if (!model_->head) {
    fail("this {} has no head, so it gives no labels until it is trained on some",
         info().architecture);
  }
  return model_->head(pretrained::drop(*this, embed(images), model_->design.head_dropout));
}

Variables ImageModel::head() const {
  if (!model_->head) return {};
  const auto& layer = model_->head.as<nn::Linear>();
  return {layer.weight, layer.bias};
}

void ImageModel::freeze_backbone() { model_->backbone.layer->freeze(); }

SavedModel ImageModel::description() const {
  const vision::Settings& settings = model_->settings;
  SavedModel saved{.config = settings.config, .labels = info().labels};
  if (!settings.processor.empty()) saved.files[vision::kProcessorFile] = settings.processor;
  return saved;
}

void ImageModel::save(const Path& folder) const {
  SavedModel saved = description();
  saved.weights = nn::values_of(state());
  CheckpointWriter(folder).save_model(saved);
}

bool is_image_model(const Path& folder) {
  const Path path = folder / "config.json";
  if (!is_file(path)) return false;
  const text::Document document(MappedFile(path).text(), path.string());
  const vision::Config config(document.root());
  if (vision::is_timm(config)) return true;
  const std::string_view type = config["model_type"].text_or("");
  if (type == "resnet" || type == "vit") return true;
  // transformers has hundreds of vision models. What they share is that they describe an image.
  const auto has = [&](std::string_view key) { return !config[key].is_absent(); };
  return !has("vocab_size") &&
         std::ranges::any_of(
             std::array{"num_channels", "image_size", "backbone_config", "vision_config"}, has);
}

}  // namespace impel
