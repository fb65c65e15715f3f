#include "jobs/commands/images/classifier.h"

#include <algorithm>

#include "base/fail.h"
#include "base/format.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/own_model.h"
#include "jobs/commands/images/targets.h"
#include "jobs/commands/onnx/pictures.h"

namespace impel {
namespace {

Classifier from_own(const OwnModel& own) {
  const Json json = parse_json_object(own.description.preprocessing, own.source);
  Classifier loaded{.model = own.model,
                    .architecture = own.config.architecture,
                    .config = to_json(own.config),
                    .labels = own.description.labels,
                    .input = own.config.input,
                    .standardizer = Standardizer::read(json, own.config.input[0], own.source)};
  const auto get = [&](const char* key, Json::value_t type) {
    return member(json, key, type, own.source);
  };
  if (json.contains("resize")) loaded.resizes = get("resize", Json::value_t::boolean);
  if (json.contains("task")) {
    loaded.scores = scores_named(get("task", Json::value_t::string).get<std::string>(), own.source);
  }
  if (loaded.scores == ScoreKind::Numbers) {
    loaded.targets =
        Standardizer::read(get("targets", Json::value_t::object), own.config.classes, own.source);
  }
  return loaded;
}

void check_targets(const Classifier& classifier, const Dataset& data, const Path& source) {
  const int64_t outputs = std::ssize(classifier.labels);
  const Shape wanted = classifier.scores == ScoreKind::OneLabel ? Shape{} : Shape{outputs};
  if (const Shape found = data.fields().back().shape; found != wanted) {
    fail("{}: each sample's labels have the shape {}, but the model's have {}", source.string(),
         found, wanted);
  }
  if (classifier.scores == ScoreKind::OneLabel) check_labels(data, 1, outputs);
}

}  // namespace

Classifier Classifier::of(ImageModel model) {
  const auto shared = std::make_shared<ImageModel>(std::move(model));
  const ImageModelInfo& info = shared->info();
  const Preprocessing& wanted = info.preprocessing;
  return {.model = shared,
          .backbone = shared.get(),
          .architecture = info.architecture,
          .labels = info.labels,
          .scores = info.multi_label ? ScoreKind::ManyLabels : ScoreKind::OneLabel,
          .input = {wanted.channels, wanted.height, wanted.width},
          .resizes = true,
          .standardizer = {DType::U8, wanted.mean, wanted.deviation},
          .view = wanted};
}

Preprocessing Classifier::preprocessing() const {
  if (view) return *view;
  if (input.rank() != 3) fail("the model takes {}, which is not a picture", input);
  return {input[0], input[1], input[2]};
}

Task Classifier::task(const Emphasis& emphasis) const {
  Task task = labelling_task(*model, scores, emphasis);
  task.forward = [layer = model.get(), prepare = standardizer](const Tensors& inputs) {
    return layer->forward(prepare(inputs.front()));
  };
  if (targets.mean.empty()) return task;
  // The network learns standardised numbers, but the results and the metric are in their units.
  task.forward = [forward = task.forward, scale = targets](const Tensors& inputs) {
    return scale.undo(forward(inputs));
  };
  task.loss = [scale = targets](const Tensor& output, const Tensor& target) {
    return nn::mse_loss(scale(output), scale(target));
  };
  return task;
}

SavedModel Classifier::description() const {
  if (backbone != nullptr) return backbone->description();
  if (imported != nullptr) {
    const Json task{{"task", task_name(scores)}};
    return imported->describe(
        {.labels = labels,
         .preprocessing =
             describe_input(input, standardizer, view.value_or(Preprocessing{}), task.dump())});
  }
  Json json = standardizer.to_json();
  if (scores != ScoreKind::OneLabel) json["task"] = task_name(scores);
  if (scores == ScoreKind::Numbers) json["targets"] = targets.to_json();
  if (resizes) json["resize"] = true;
  return {.config = config, .labels = labels, .preprocessing = json.dump()};
}

void Classifier::prepare_to_predict(bool embed, std::string_view source) {
  embeds = embed || labels.empty();
  if (embeds && backbone == nullptr)
    fail("{}: is neither a ResNet nor a ViT, so it does not embed", source);
  model->set_training(false);
}

Tensor Classifier::outputs_for(const Tensors& inputs) const {
  return embeds ? backbone->embed(standardizer(inputs.front())) : task().forward(inputs);
}

Prediction Classifier::prediction_of(std::span<const float> outputs) const {
  Prediction prediction = interpret(outputs, labels, embeds ? ScoreKind::Numbers : scores);
  if (embeds) prediction.kind = Prediction::Kind::Embedding;
  return prediction;
}

void Classifier::expect(const DatasetPtr& arrays, const ImageOptions& options) {
  if (imported != nullptr && arrays && pass_floats_through(*arrays, options, standardizer)) {
    resizes = false;
  }
}

void Classifier::check_arrays(const TensorType& found, std::string_view source) const {
  if (found.shape != input) refuse_single_picture(found, source);
  if (found.shape == Shape{1} && input.rank() == 1 && input != found.shape) {
    fail(
        "{}: its samples are single values, but the model takes {}. If it is one sample, add an "
        "axis: x[None].",
        source, input);
  }
  const bool fits = found.shape == input || (resizes && found.shape.rank() == 3);
  if (fits && (found.dtype == standardizer.dtype || backbone != nullptr || imported != nullptr))
    return;
  fail("{}: its samples are {}, but the model takes {}", source, found,
       TensorType{standardizer.dtype, input});
}

void Classifier::check_files(std::string_view source) const {
  if (standardizer.dtype == DType::U8 && input.rank() == 3 && input[0] <= 4) return;
  fail("{}: the model takes arrays of {}, not pictures, nor tables until it is trained on one",
       source, TensorType{standardizer.dtype, input});
}

DatasetPtr Classifier::read(const Samples& samples,
                            const std::optional<Augmentation>& augmentation) const {
  const std::string source = samples.source.string();
  if (samples.has_masks()) fail("{}: has masks, for which the model is unet", source);
  DatasetPtr data;
  if (samples.files) {
    check_files(source);
    data = samples.files->with_classes(labels).labelled(preprocessing(),
                                                        augmentation.value_or(Augmentation{}));
  } else {
    data = with_targets_for(scores, samples.arrays);
    const TensorType found = data->fields().front();
    check_arrays(found, source);
    if (const float gain = gain_for(*data, samples.has_16_bits); gain != 1) {
      data = with_gain(data, gain);
    }
    if (augmentation || found.shape != input || (view && resizes)) {
      data = ImageSet(data).labelled(preprocessing(), augmentation.value_or(Augmentation{}));
    }
  }
  check_targets(*this, *data, samples.source);
  return data;
}

float Classifier::gain_for(const Dataset& arrays, bool has_16_bits) const {
  if (!view || !resizes || arrays.fields().front().dtype == DType::U8) return 1;
  if (has_16_bits) return 1.0F / 257;
  constexpr int64_t kSamplesToSee = 256;
  float highest = 0;
  for (int64_t i = 0, count = std::min(arrays.size(), kSamplesToSee); i < count; ++i) {
    const int64_t sample = i * arrays.size() / count;
    const auto [low, high] = std::ranges::minmax(read_batch(arrays, {&sample, 1})[0].to_vector());
    if (low < 0 || high > 65535) {
      fail("{}: has values from {} to {}, but {} takes pixels from 0 to 1, 255 or 65535",
           arrays.locate(0, sample), low, high, architecture);
    }
    highest = std::max(highest, high);
  }
  // Resampling overshoots a little, and a picture that is below these on the next scale is black.
  return highest < 2 ? 255 : highest < 2 * 255 ? 1 : 1.0F / 257;
}

Classifier load_classifier(const std::string& model, const ImageModelOptions& options) {
  refuse_untrained(model);
  if (path_exists(model) && !is_image_model(model)) return from_own(load_own_model(model));
  return Classifier::of(ImageModel::load(model, options));
}

Classifier classifier_for(const std::string& model, const ImageOptions& image,
                          const std::vector<std::string>& labels, const HubOptions& hub,
                          const Notify& on_notice) {
  return is_onnx_model(model) ? import_classifier(model, image, labels, on_notice)
                              : load_classifier(model, {.hub = hub, .on_notice = on_notice});
}

Evaluation eval_images(const EvalJob& job) {
  Classifier classifier = classifier_for(job.model, job.image, job.labels, job.hub, job.on_notice);
  if (classifier.labels.empty()) fail("{}: has no head, so it can only embed", job.model);
  const Samples samples = evaluation_samples(job);
  classifier.expect(samples.arrays, job.image);
  const DatasetPtr data = classifier.read(samples);
  if (!job.text.task.empty() && scores_named(job.text.task, job.model) != classifier.scores) {
    fail("{}: its task is {}, not {}", job.model, task_name(classifier.scores), job.text.task);
  }
  Evaluation evaluation = evaluate(*classifier.model, classifier.task(), data, job.options);
  evaluation.labels = classifier.labels;
  return evaluation;
}

}  // namespace impel
