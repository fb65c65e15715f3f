// Training a classifier.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "jobs/commands/images/classifier.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/recipes.h"
#include "jobs/commands/images/targets.h"
#include "jobs/commands/onnx/pictures.h"
#include "models/families.h"

namespace impel {
namespace {

// The largest side at which `mlp` and `cnn` take files unless told to.
constexpr int64_t kSmallSide = 64;
// From this side up, pictures of one size are taken for photos, and not for digits or icons.
constexpr int64_t kPhotoSide = 96;
constexpr int64_t kUsualSide = 224;

// What the training data calls for.
struct Demand {
  ScoreKind scores = ScoreKind::OneLabel;
  std::vector<std::string> labels;
  bool has_names = false;  // Rather than numbers alone.
  Shape shape;             // The largest.
  bool are_photos = false;
};

Demand demand_of_files(const TrainJob& job, const ImageSet& files) {
  const ImageSetInfo& info = files.info();
  if (job.labels.empty() && job.classes && *job.classes != std::ssize(info.classes)) {
    fail("{}: has {} classes, not {}", job.data.string(), info.classes.size(), *job.classes);
  }
  if (!job.text.task.empty() && scores_named(job.text.task, job.model) != ScoreKind::OneLabel) {
    fail("{}: each picture has one class. For the task {}, give arrays.", job.data.string(),
         job.text.task);
  }
  return {.labels = job.labels.empty() ? info.classes : job.labels,
          .has_names = true,
          .shape = {info.channels, info.height, info.width},
          .are_photos = info.sizes_differ || std::min(info.height, info.width) >= kPhotoSide};
}

Demand demand_of_arrays(const TrainJob& job, const Dataset& arrays, ScoreKind scores,
                        std::optional<int64_t> classes) {
  const std::vector<TensorType> fields = arrays.fields();
  const Shape& shape = fields.front().shape;
  Demand demand{scores, job.labels, !job.labels.empty(), shape,
                shape.rank() == 3 && std::min(shape[1], shape[2]) >= kPhotoSide};
  if (job.classes) classes = job.classes;
  if (!classes && fields.back().shape.rank() > 0) classes = fields.back().shape[0];
  if (!classes) classes = count_classes(arrays);
  if (*classes < (scores == ScoreKind::OneLabel ? 2 : 1) || *classes > kMostClasses) {
    fail("a model needs from 2 to {} classes, not {}", kMostClasses, *classes);
  }
  for (int64_t i = std::ssize(demand.labels); i < *classes; ++i) {
    demand.labels.push_back(std::to_string(i));
  }
  return demand;
}

Demand demand_of(const TrainJob& job, const Samples& train, const Classifier* start) {
  if (train.has_masks()) fail("{}: has masks, for which the model is unet", train.source.string());
  if (train.files) return demand_of_files(job, *train.files);
  const bool is_fixed =
      start != nullptr && start->backbone == nullptr && start->imported == nullptr;
  const ScoreKind scores = !job.text.task.empty() ? scores_named(job.text.task, job.model)
                           : is_fixed             ? start->scores
                                                  : infer_scores(train.arrays);
  std::optional<int64_t> classes;
  if (is_fixed) classes = std::ssize(start->labels);
  return demand_of_arrays(job, *with_targets_for(scores, train.arrays), scores, classes);
}

Classifier make_small(const TrainJob& job, const Demand& demand, const Samples& train) {
  Shape input = demand.shape;
  const bool resizes = train.files || job.image.size || job.image.channels;
  if (resizes) {
    if (input.rank() != 3) fail("{}: holds vectors, which have no image size", data_name(job));
    const bool keeps_size =
        train.arrays ||
        (!demand.are_photos && input.elements() <= input[0] * kSmallSide * kSmallSide);
    input = {job.image.channels.value_or(input[0]),
             job.image.size.value_or(keeps_size ? input[1] : kSmallSide),
             job.image.size.value_or(keeps_size ? input[2] : kSmallSide)};
  }
  const ModelConfig config{job.model, input, std::ssize(demand.labels)};
  return {.model = make_model(config),
          .architecture = job.model,
          .config = to_json(config),
          .labels = demand.labels,
          .scores = demand.scores,
          .input = input,
          .resizes = resizes,
          .standardizer = {train.arrays ? train.arrays->fields().front().dtype : DType::U8}};
}

ImageModelOptions backbone_options(const TrainJob& job, const Demand& demand) {
  if (demand.shape.rank() != 3) {
    fail("{}: takes pictures, but a sample is {}. Use mlp.", job.model, demand.shape);
  }
  if (demand.scores == ScoreKind::Numbers) {
    fail("{}: learns classes, but the targets are numbers. Use cnn or mlp.", job.model);
  }
  ImageModelOptions options{demand.labels,  demand.scores == ScoreKind::ManyLabels,
                            job.image.size, job.image.channels,
                            job.hub,        job.on_notice};
  if (demand.shape[0] > 4) options.channels = demand.shape[0];
  return options;
}

Classifier make_backbone(const TrainJob& job, const Demand& demand) {
  ImageModelOptions options = backbone_options(job, demand);
  // Below this a ResNet's last stage has one pixel, which leaves batch norm too little.
  constexpr int64_t kLeastSide = 64;
  constexpr int64_t kStride = 32;
  const int64_t side = round_up(std::max(demand.shape[1], demand.shape[2]), kStride);
  options.image_size = job.image.size.value_or(std::clamp(side, kLeastSide, kUsualSide));
  options.channels = options.channels.value_or(demand.shape[0]);
  return Classifier::of(ImageModel::create(job.model, options));
}

Classifier adapt(const TrainJob& job, Demand demand, Classifier start) {
  if (Imported* model = start.imported) {
    start.scores = demand.scores;
    if (model->has_one_score && demand.scores != ScoreKind::OneLabel) {
      model->has_one_score = false;
      model->settle_labels(1);
    }
    model->adapt(job, demand.scores, demand.labels, demand.has_names);
    start.labels = model->labels;
    return start;
  }
  if (start.backbone != nullptr) {
    // A head that knows just these classes is kept, whatever their order.
    const bool is_same = demand.has_names ? same_labels(demand.labels, start.labels)
                                          : demand.labels.size() == start.labels.size();
    if (is_same && job.labels.empty()) demand.labels = start.labels;
    return Classifier::of(ImageModel::load(job.model, backbone_options(job, demand)));
  }
  if (job.classes && *job.classes != std::ssize(start.labels)) {
    fail("{}: the model has {} classes, not {}", job.model, start.labels.size(), *job.classes);
  }
  if (demand.scores != start.scores) {
    fail("{}: its task is {}, not {}", job.model, task_name(start.scores),
         task_name(demand.scores));
  }
  if (job.image.size || job.image.channels) {
    fail("{}: was trained on {}, which it must keep", job.model, start.input);
  }
  if (job.labels != start.labels && same_labels(job.labels, start.labels)) {
    fail("{}: its classes are {}, in that order. Leave --labels out.", job.model,
         first_few(start.labels, 8));
  }
  if (!job.labels.empty()) start.labels = job.labels;
  return start;
}

void fit_standardizers(Classifier& classifier, const Samples& train) {
  const DatasetPtr plain = classifier.read(train);
  classifier.standardizer.fit(*plain);
  if (classifier.scores == ScoreKind::Numbers) classifier.targets.fit(*plain, 1);
}

Variety variety_for(const TrainJob& job, const Demand& demand, const Classifier& classifier,
                    int64_t samples) {
  // The usual 0.08 takes an ImageNet's worth of pictures to make up for the crops that miss.
  constexpr int64_t kManyPhotos = 100'000;
  const double least_area = !demand.are_photos ? 0.7 : samples < kManyPhotos ? 0.35 : 0.08;
  // Numbers to learn are often places or sizes, which these would falsify.
  const bool is_usual = demand.are_photos && demand.scores != ScoreKind::Numbers;
  const Variety variety = choose_variety(
      job.image, is_usual ? std::vector<std::string>{"crop", "flip"} : std::vector<std::string>{},
      least_area);
  const bool is_weighted = job.balance_classes || !job.class_weights.empty();
  if (variety.mixes_up && (classifier.scores != ScoreKind::OneLabel || is_weighted)) {
    fail("mixup is for one class a sample, and without class weights");
  }
  return variety;
}

// A ResNet makes one pixel of 32, and batch norm cannot train on one value.
void avoid_lone_sample(const TrainJob& job, const Shape& input, int64_t samples, Recipe& recipe) {
  constexpr int64_t kStride = 32;
  if (std::max(input[1], input[2]) > kStride || samples < 2) return;
  while (samples % recipe.batch_size == 1) ++recipe.batch_size;
  const int64_t batch_size = job.options.batch_size.value_or(recipe.batch_size);
  if (batch_size > 1 && samples % batch_size != 1) return;
  fail(
      "--batch-size {} leaves one of the {} pictures in a batch alone, which at {} pixels is too "
      "little for batch norm. Change it, or give a larger --image-size.",
      batch_size, samples, input[1]);
}

Variables new_head_of(const Classifier& classifier) {
  if (classifier.imported != nullptr) return classifier.imported->new_head;
  if (classifier.backbone == nullptr || !classifier.backbone->info().has_new_head) return {};
  return classifier.backbone->head();
}

std::string describe(const Classifier& classifier, const Variety& variety) {
  const size_t count = classifier.labels.size();
  const bool are_numbers = classifier.labels.back() == std::to_string(count - 1);
  const std::string names =
      are_numbers ? "" : fmt::format(" ({})", first_few(classifier.labels, 8));
  const std::string targets =
      classifier.scores == ScoreKind::OneLabel     ? fmt::format("in {} classes{}", count, names)
      : classifier.scores == ScoreKind::ManyLabels ? fmt::format("with any of {} labels", count)
                                                   : fmt::format("with numbers [{}]", count);
  return fmt::format("{} {}{}", classifier.input, targets,
                     variety.names.empty() ? "" : ", augmented by " + variety.summary());
}

}  // namespace

Course image_course(const TrainJob& job) {
  check_image_job(job);
  const bool is_fresh = is_built_in(job.model);
  std::optional<Classifier> trained;
  const bool is_onnx = is_onnx_model(job.model);
  if (is_onnx) trained = import_classifier(job.model, job.image, {}, job.on_notice);
  if (!is_fresh && !is_onnx) trained = load_classifier(job.model, {.hub = job.hub});
  if (job.freeze && !is_onnx && (is_fresh || trained->backbone == nullptr)) {
    fail("--freeze is for a ResNet or a ViT that has been trained, which {} is not", job.model);
  }
  SampleSplit samples = training_samples(job);
  const Demand demand = demand_of(job, samples.train, trained ? &*trained : nullptr);
  const bool is_small = is_own_architecture(job.model);
  Classifier classifier = !is_fresh  ? adapt(job, demand, std::move(*trained))
                          : is_small ? make_small(job, demand, samples.train)
                                     : make_backbone(job, demand);
  if (job.freeze && !is_onnx) classifier.backbone->freeze_backbone();
  classifier.expect(samples.train.arrays, job.image);

  const bool held_out = samples.hold_out(job.options.seed);
  if (is_small) fit_standardizers(classifier, samples.train);
  const int64_t count = classifier.read(samples.train)->size();
  const Variety variety = variety_for(job, demand, classifier, count);
  Split data{classifier.read(samples.train, variety.augmentation),
             classifier.read(*samples.validation)};

  const Start start = is_fresh ? Start::Random : job.freeze ? Start::Frozen : Start::Trained;
  const std::string family = classifier.backbone != nullptr ? classifier.backbone->info().family
                             : is_onnx && classifier.view   ? "onnx"
                                                            : "";
  Recipe recipe = image_recipe(family, start, count, job);
  if (family == "resnet" && !job.freeze) avoid_lone_sample(job, classifier.input, count, recipe);
  const int64_t classes =
      classifier.scores == ScoreKind::Numbers ? 0 : std::ssize(classifier.labels);
  const Emphasis emphasis = emphasis_of(job, *data.train, classes, recipe.label_smoothing);
  if (variety.mixes_up) data.train = mix_up(data.train, classes);
  return {.model = classifier.model,
          .task = classifier.task(emphasis),
          .data = data,
          .recipe = recipe,
          .new_head =
              start == Start::Trained && !family.empty() ? new_head_of(classifier) : Variables{},
          .description = classifier.description(),
          .setup = {.architecture = classifier.architecture,
                    .task = std::string(task_name(classifier.scores)),
                    .samples = describe(classifier, variety),
                    .labels = classifier.labels,
                    .held_out = held_out},
          .settings = image_settings(job, variety)};
}

}  // namespace impel
