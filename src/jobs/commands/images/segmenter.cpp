#include "jobs/commands/images/segmenter.h"

#include "base/fail.h"
#include "base/format.h"
#include "data/pictures/mask.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/own_model.h"
#include "jobs/commands/onnx/pictures.h"
#include "jobs/running.h"
#include "text/field.h"

namespace impel {
namespace {

Json json_of(const MaskValue& value) {
  Json json = Json::object();
  if (value.level >= 0) json["level"] = value.level;
  if (value.colour) json["rgba"] = *value.colour;
  return json;
}

MaskValue read_mask_value(const text::Field& field) {
  MaskValue value;
  if (const text::Field rgba = field["rgba"]; !rgba.is_absent()) {
    if (rgba.size() != 4) rgba.refuse("must be four numbers");
    value.colour.emplace();
    for (size_t i = 0; i < 4; ++i) (*value.colour)[i] = rgba.at(i).count(UINT8_MAX);
  }
  if (!value.colour || !field["level"].is_absent()) {
    value.level = field["level"].count(value.colour ? UINT8_MAX : UINT16_MAX);
  }
  return value;
}

}  // namespace

Task Segmenter::task(const Emphasis& emphasis) const {
  const std::vector<float>& weights = emphasis.class_weights;
  const nn::SegmentationLoss shaped{
      {.label_smoothing = emphasis.label_smoothing,
       .class_weights = weights.empty() ? Tensor() : Tensor(weights, {std::ssize(weights)})}};
  return {.loss =
              [layer = model.get(), shaped](const Tensor& output, const Tensor& target) {
                return (layer->training() ? shaped : nn::SegmentationLoss{})(output, target);
              },
          .metrics = {mean_dice(), mean_iou(), accuracy()},
          .forward =
              [layer = model.get(), prepare = standardizer](const Tensors& inputs) {
                return permute(layer->forward(prepare(inputs.front())), {0, 2, 3, 1});
              }};
}

SavedModel Segmenter::description() const {
  Json json = standardizer.to_json();
  json["task"] = "segment";
  json["tile"] = {tile.height, tile.width};
  for (const MaskValue& value : coding.classes) json["mask_values"].push_back(json_of(value));
  if (coding.unlabelled) json["unlabelled"] = json_of(*coding.unlabelled);
  if (imported != nullptr) {
    return imported->describe(
        {.labels = labels,
         .preprocessing = describe_input(config.input, standardizer, {}, json.dump())});
  }
  return {.config = to_json(config), .labels = labels, .preprocessing = json.dump()};
}

void Segmenter::expect(const DatasetPtr& arrays, const ImageOptions& options) {
  if (imported != nullptr && arrays) pass_floats_through(*arrays, options, standardizer);
}

void Segmenter::check(const std::optional<TensorType>& arrays, std::string_view source) const {
  const int64_t channels = config.input[0];
  if (arrays) refuse_single_picture(*arrays, source);
  if (arrays ? arrays->dtype == standardizer.dtype && arrays->shape.rank() == 3 &&
                   arrays->shape[0] == channels
             : standardizer.dtype == DType::U8 && channels <= 4) {
    return;
  }
  fail("{}: the model takes {}[{}, height, width], not {}", source, standardizer.dtype, channels,
       arrays ? to_string(*arrays) : "PNG or JPEG files");
}

ImageSet Segmenter::pictures_of(const Samples& samples) const {
  check_has_masks(samples);
  check(samples.arrays ? std::optional(samples.arrays->fields().front()) : std::nullopt,
        samples.source.string());
  return samples.pictures();
}

void check_has_masks(const Samples& samples) {
  if (samples.has_masks()) return;
  fail("{}: has labels, but unet learns from masks. Put a folder 'masks' beside one of 'images'.",
       samples.source.string());
}

Segmenter load_segmenter(const std::string& folder) {
  constexpr int32_t kLargestTile = 1 << 14;
  const OwnModel own = load_own_model(folder);
  const std::string& text = own.description.preprocessing;
  const int64_t channels = own.config.input[0];
  Segmenter loaded{own.config, own.model, own.description.labels,
                   Standardizer::read(parse_json_object(text, own.source), channels, own.source)};

  const text::Document document(text, own.source);
  const text::Field tile = document.root()["tile"];
  if (tile.size() != 2 || tile.at(0).count() == 0 || tile.at(1).count() == 0) {
    tile.refuse("must be a height and a width");
  }
  loaded.tile = {channels, tile.at(0).count(kLargestTile), tile.at(1).count(kLargestTile)};
  loaded.coding = read_coding(document.root(), loaded.labels.size());
  return loaded;
}

Segmenter segmenter_for(const std::string& model, const ImageOptions& image,
                        const std::vector<std::string>& labels, const Notify& on_notice) {
  return is_onnx_model(model) ? import_segmenter(model, image, labels, on_notice)
                              : load_segmenter(model);
}

MaskCoding read_coding(const text::Field& saved, size_t classes) {
  MaskCoding coding;
  const text::Field values = saved["mask_values"];
  if (!values.is_absent() && values.size() != classes)
    values.refuse("must have one for each label");
  for (size_t i = 0; i < classes; ++i) {
    coding.classes.push_back(values.is_absent() ? pictures::grey_value(i)
                                                : read_mask_value(values.at(i)));
  }
  if (const text::Field unlabelled = saved["unlabelled"]; !unlabelled.is_absent()) {
    coding.unlabelled = read_mask_value(unlabelled);
  }
  return coding;
}

Evaluation eval_masks(const EvalJob& job) {
  Segmenter segmenter = segmenter_for(job.model, job.image, job.labels, job.on_notice);
  const Samples samples = evaluation_samples(job);
  segmenter.expect(samples.arrays, job.image);
  const ImageSet pictures = segmenter.pictures_of(samples);
  EvaluateOptions options = job.options;
  options.batch_size = batch_size_of(options, kTilesAtOnce);
  Evaluation evaluation = evaluate(*segmenter.model, segmenter.task(),
                                   pictures.tiles(segmenter.tile, segmenter.coding), options);
  evaluation.samples = pictures.size();
  evaluation.labels = segmenter.labels;
  return evaluation;
}

}  // namespace impel
