#include <algorithm>

#include "base/fail.h"
#include "impel/image_model.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/own_model.h"
#include "jobs/commands/images/segmenter.h"
#include "jobs/commands/model_names.h"
#include "jobs/running.h"

namespace impel {
namespace {

constexpr int64_t kBackboneBatch = 8;

Subject with_sgd(const std::shared_ptr<nn::Layer>& model, Task task, const Shape& input,
                 const Dims& labels, int64_t classes) {
  return {model,
          complete(std::move(task), *model),
          std::make_unique<nn::SGD>(model->parameters(),
                                    nn::SGDOptions{.learning_rate = 0.01, .momentum = 0.9}),
          {normal(batch_types({{DType::F32, input}}, labels.front()).front().shape),
           random_integers(labels, 0, classes)}};
}

Subject backbone_subject(const BenchJob& job) {
  ImageModelOptions options{.image_size = job.image_size, .hub = job.hub};
  const auto model =
      std::make_shared<ImageModel>(is_built_in(job.model) ? ImageModel::create(job.model, options)
                                                          : ImageModel::load(job.model, options));
  const ImageModelInfo& info = model->info();
  if (info.labels.empty()) fail("{}: has no head to time", job.model);
  const Preprocessing& size = info.preprocessing;
  return with_sgd(model, {}, {size.channels, size.height, size.width},
                  {job.batch_size.value_or(kBackboneBatch)}, std::ssize(info.labels));
}

Subject own_subject(const BenchJob& job) {
  ModelConfig config =
      is_built_in(job.model) ? usual_config(job.model) : load_own_model(job.model).config;
  if (job.image_size) {
    if (config.input.rank() != 3) fail("{}: takes vectors, which have no image size", job.model);
    config.input = {config.input[0], *job.image_size, *job.image_size};
  }
  const std::shared_ptr<nn::Layer> model = make_model(config);
  const Shape& input = config.input;
  if (config.architecture != "unet") {
    return with_sgd(model, {}, input, {job.batch_size.value_or(kDefaultBatchSize)}, config.classes);
  }
  const auto forward = [layer = model.get()](const Tensors& inputs) {
    return permute(layer->forward(inputs.front()), {0, 2, 3, 1});
  };
  return with_sgd(model, {.forward = forward}, input,
                  {job.batch_size.value_or(kTilesAtOnce), input[1], input[2]}, config.classes);
}

}  // namespace

Subject image_subject(const BenchJob& job) {
  if (job.mode == "decode" || job.length) fail("{}: takes images, which have no tokens", job.model);
  if (job.image_size.value_or(1) < 1) {
    fail("the image size must be at least 1, not {}", *job.image_size);
  }
  const bool is_own = is_built_in(job.model) ? is_own_architecture(job.model)
                                             : path_exists(job.model) && !is_image_model(job.model);
  Subject subject = is_own ? own_subject(job) : backbone_subject(job);
  subject.model->set_training(job.mode == "train");  // For batch norm.
  return subject;
}

}  // namespace impel
