// Hands training and scoring to the code for its kind of model.
#include "base/fail.h"
#include "data/pictures/layout.h"
#include "impel/onnx.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/onnx/jobs.h"
#include "jobs/commands/table/jobs.h"
#include "jobs/commands/text/jobs.h"

namespace impel {
namespace {

void check_arrays(const auto& job, ModelKind kind) {
  if (job.arrays.empty()) return;
  if (!job.data.empty()) fail("give the data either as a path or as arrays");
  if (kind == ModelKind::Text) fail("{}: takes text, not arrays", job.model);
  if (kind == ModelKind::Table)
    fail("{}: takes a table with its columns' names, not arrays", job.model);
}

}  // namespace

Course course_of(TrainJob& job) {
  const bool is_onnx = is_onnx_model(job.model);
  const bool is_table =
      job.arrays.empty() && trains_on_table(job) && !pictures::lists_pictures(job.data);
  const ModelKind kind = is_table ? ModelKind::Table : kind_to_train(job.model, job.hub);
  check_arrays(job, kind);
  const ImageOptions& image = job.image;
  if (!is_onnx && (!job.frozen.empty() || job.freeze_batch_norm || !image.mean.empty() ||
                   !image.deviation.empty() || image.resize)) {
    fail("--freeze-names, --freeze-batch-norm, --mean, --std and --resize are for an ONNX model");
  }
  if (is_onnx && job.sizes != ModelSizes{}) fail("{}: has sizes of its own", job.model);
  if (kind == ModelKind::Detector) fail("{}: finds boxes, which Impel does not train", job.model);
  if (kind == ModelKind::Classifier) return image_course(job);
  if (kind == ModelKind::Segmenter) return mask_course(job);
  if (image != ImageOptions{} || (job.freeze && !is_onnx)) {
    fail(
        "--image-size, --channels, --augment, --mean, --std, --resize and --freeze are for models "
        "that take pictures");
  }
  if (kind == ModelKind::Text) return is_onnx ? onnx_text_course(job) : text_course(job);
  // A small table's accuracy is at its best long before the model is, and then only ties.
  if (job.options.monitor.empty()) job.options.monitor = "loss";
  return table_course(job);
}

Evaluation run_eval(const EvalJob& job) {
  const ModelKind kind = kind_of(job.model, job.hub);
  check_onnx_options(job, kind);
  check_arrays(job, kind);
  if (kind == ModelKind::Detector) fail("{}: finds boxes, which Impel does not score", job.model);
  if (job.beams != 1 && (kind != ModelKind::Text || is_onnx_model(job.model)))
    fail("--beams is for translation");
  if (kind == ModelKind::Text)
    return is_onnx_model(job.model) ? eval_onnx_text(job) : eval_text(job);
  if (kind == ModelKind::Table) return eval_table(job);
  refuse_text_options(job.text, job.model);
  return kind == ModelKind::Segmenter ? eval_masks(job) : eval_images(job);
}

}  // namespace impel
