#include "base/fail.h"
#include "impel/onnx.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/subject.h"

namespace impel {

// Whatever it gives, its loss is the mean square of its first output.
Subject onnx_subject(const BenchJob& job) {
  if (job.mode == "decode")
    fail("{}: is an ONNX model, which has no cache to decode from", job.model);
  const auto model = std::make_shared<OnnxModel>(OnnxModel::load(job.model));
  model->set_training(job.mode == "train");
  Subject subject{
      model,
      {.loss = [](const Tensor& output,
                  const Tensor&) { return nn::mse_loss(output, zeros_like(output)); },
       .forward = [&graph = *model](const Tensors& x) { return graph.forward(x).front(); }}};
  if (job.mode == "train") {
    subject.optimizer =
        std::make_unique<nn::SGD>(model->parameters(), nn::SGDOptions{.momentum = 0.9});
  }
  const std::vector<TensorType> types = model->input_types();
  for (size_t i = 0; i < types.size(); ++i) {
    Dims sizes = types[i].shape.dims();
    if (sizes.empty()) fail("{}: has an input with no batch axis", job.model);
    const std::optional<int64_t> open = sizes.size() == 4 ? job.image_size : job.length;
    for (size_t axis = 1; axis < sizes.size(); ++axis) {
      if (!model->info().inputs[i].shape.value()[axis].size)
        sizes[axis] = open.value_or(sizes[axis]);
    }
    if (open && sizes.size() > 1 && sizes[sizes.size() == 4 ? 2 : 1] != *open) {
      fail("{}: its input is {}, so that size cannot be {}", job.model,
           to_string(model->info().inputs[i]), *open);
    }
    sizes[0] = job.batch_size.value_or(sizes[0]);
    subject.batch.push_back(is_float(types[i].dtype) ? normal(sizes) : ones(sizes, types[i].dtype));
  }
  if (subject.batch.empty()) fail("{}: has no inputs", job.model);
  subject.batch.push_back(zeros({subject.batch[0].dim(0)}));
  return subject;
}

}  // namespace impel
