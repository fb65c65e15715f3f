// Hands a job to the code for its kind of model.
#include "base/fail.h"
#include "data/pictures/layout.h"
#include "impel/onnx.h"
#include "jobs/commands/boxes/boxes.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/onnx/jobs.h"
#include "jobs/commands/table/jobs.h"
#include "jobs/commands/text/jobs.h"

namespace impel {
namespace {

// Other models carry these with them.
void check_onnx_options(const auto& job, ModelKind kind) {
  const bool has_own = job.image != ImageOptions{} || !job.labels.empty() || !job.tokenizer.empty();
  if (has_own && !is_onnx_model(job.model)) {
    fail("{}: has its own labels and preprocessing; those flags are for an ONNX model", job.model);
  }
  if (!job.tokenizer.empty() && kind != ModelKind::Text) {
    fail("{}: takes no token ids, so it needs no --tokenizer", job.model);
  }
  if (!job.labels.empty() && kind == ModelKind::Table) {
    fail("{}: has the labels of its table; leave --labels out", job.model);
  }
  if (job.image != ImageOptions{} && (kind == ModelKind::Text || kind == ModelKind::Table)) {
    fail("{}: takes no pictures, so it needs no flags for them", job.model);
  }
}

}  // namespace

Course course_of(TrainJob& job) {
  const bool is_onnx = is_onnx_model(job.model);
  const bool is_table = trains_on_table(job) && !pictures::lists_pictures(job.data);
  const ModelKind kind = is_table ? ModelKind::Table : kind_of(job.model, job.hub);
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
  if (kind == ModelKind::Detector) fail("{}: finds boxes, which Impel does not score", job.model);
  if (kind == ModelKind::Text)
    return is_onnx_model(job.model) ? eval_onnx_text(job) : eval_text(job);
  if (kind == ModelKind::Table) return eval_table(job);
  refuse_text_options(job.text, job.model);
  return kind == ModelKind::Segmenter ? eval_masks(job) : eval_images(job);
}

void run_predict(const PredictJob& job,
                 const std::function<void(const Prediction&)>& on_prediction) {
  const ModelKind kind = kind_of(job.model, job.hub);
  check_onnx_options(job, kind);
  if (!job.out.empty() && (kind == ModelKind::Text || kind == ModelKind::Classifier)) {
    fail("--out is for masks, boxes and tables. Redirect standard output to keep these results.");
  }
  if ((job.threshold || job.overlap) && kind != ModelKind::Detector) {
    fail("{}: finds no boxes, which --threshold and --overlap are for", job.model);
  }
  if (kind == ModelKind::Text) return predict_text(job, on_prediction);
  if (kind == ModelKind::Table) return predict_table(job, on_prediction);
  refuse_text_options(job.text, job.model);
  if (!job.texts.empty()) {
    fail("{}: there is no such file, and the model takes images", job.texts[0]);
  }
  if (kind == ModelKind::Detector) return predict_boxes(job, on_prediction);
  (kind == ModelKind::Segmenter ? predict_masks : predict_images)(job, on_prediction);
}

}  // namespace impel
