#include "jobs/commands/subject.h"

#include "base/fail.h"
#include "impel/onnx.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/model_names.h"
#include "jobs/running.h"

namespace impel {

Subject subject_of(const BenchJob& job) {
  if (job.mode != "train" && job.mode != "infer" && job.mode != "decode") {
    fail("there is no mode '{}'. Use train, infer or decode.", job.mode);
  }
  check_batch_size(job.batch_size.value_or(1));
  if (job.steps.value_or(1) < 1) fail("the number of steps must be at least 1, not {}", *job.steps);

  const bool is_onnx = is_onnx_model(job.model);
  const bool is_text = !is_onnx && kind_to_train(job.model, job.hub) == ModelKind::Text;
  if (job.quantize && !is_text) {
    fail("{}: needs data to be quantised. Time the file that 'impel quantize' makes of it.",
         job.model);
  }
  Subject subject = (is_onnx ? onnx_subject : is_text ? text_subject : image_subject)(job);
  if (is_text) subject.model->set_training(false);  // Which turns only dropout off.
  return subject;
}

Step forward_step(const Subject& subject, const CompileOptions& options) {
  const auto forward = compile(subject.task.forward, packing(deferring(options)));
  const Tensors inputs(subject.batch.begin(), subject.batch.end() - 1);
  return {forward.plan(batch_types(fields_of(inputs), inputs[0].dim(0))), [=] { forward(inputs); }};
}

std::vector<TensorType> fields_of(const Tensors& batch) {
  std::vector<TensorType> fields;
  for (const Tensor& field : batch) {
    fields.push_back({field.dtype(), Dims(field.shape().begin() + 1, field.shape().end())});
  }
  return fields;
}

}  // namespace impel
