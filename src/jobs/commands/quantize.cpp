#include <cstdlib>

#include "base/fail.h"
#include "base/files.h"
#include "impel/commands.h"
#include "impel/onnx.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/onnx/jobs.h"
#include "jobs/running.h"

namespace impel {
namespace {

// A new folder among the system's temporary files, which is removed at the end of the scope.
class Scaffold {
 public:
  Scaffold() {
    std::string name = std::filesystem::temp_directory_path() / "impel-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail<RunError>("{}: cannot be created", name);
    folder_ = name;
  }
  Scaffold(const Scaffold&) = delete;
  Scaffold& operator=(const Scaffold&) = delete;
  ~Scaffold() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] Path file() const { return folder_ / "exported.onnx"; }

 private:
  Path folder_;
};

void check_finite_weights(const nn::Module& model, const std::string& source) {
  for (const auto& [name, weight] : model.parameters()) {
    if (!all_finite(weight)) fail("{}: the weight '{}' is not finite", source, name);
  }
}

Evaluation measure(EvalJob job, const Path& model, const Path& data) {
  job.model = model.string();
  job.data = data;
  return run_eval(job);
}

// The data has been described once already.
EvalJob silenced(EvalJob job) {
  job.on_notice = {};
  return job;
}

QuantizeReport quantize_weights(const QuantizeJob& job) {
  const EvalJob& eval = job.eval;
  if (!job.calibration.empty())
    fail("{}: has only its weights quantised, which needs no --calibrate", eval.model);
  if (job.out.extension() == ".onnx")
    fail("{}: stays a folder, so --out cannot end in .onnx", eval.model);
  if (path_exists(job.out) && !(is_folder(job.out) && list_folder(job.out).empty())) {
    fail("{}: exists already, and is not an empty folder", job.out.string());
  }
  TextModel text = load_text_model(eval.model, {.hub = eval.hub});
  text.model.merge_lora();
  check_finite_weights(text.model, eval.model);
  QuantizeReport report{.bytes_before = variable_bytes(text.model.state())};
  text.model.quantize(job.format);
  report.bytes_after = variable_bytes(text.model.state());
  if (!eval.data.empty()) report.before = run_eval(eval);
  text.save(job.out);
  if (report.before) report.after = measure(silenced(eval), job.out, eval.data);
  return report;
}

QuantizeReport quantize_graph(const QuantizeJob& job) {
  EvalJob eval = job.eval;
  if (job.format != nn::WeightFormat::Int8) {
    fail("{}: can be quantised only to int8; {} is for a language model's folder", eval.model,
         name_of(job.format));
  }
  if (eval.data.empty()) fail("{}: needs --data, to find the range of its activations", eval.model);
  if (is_folder(job.out) || !is_onnx_model(job.out)) {
    fail("{}: becomes an ONNX file, so --out must end in .onnx", eval.model);
  }
  if (path_exists(job.out)) fail("{}: exists already", job.out.string());
  if (job.out.has_parent_path()) create_folder(job.out.parent_path());
  const Scaffold exported;
  if (!is_onnx_model(eval.model)) {
    run_export({.model = eval.model, .file = exported.file(), .hub = eval.hub});
    eval.model = exported.file().string();
  }
  const OnnxModel model = OnnxModel::load(eval.model);
  check_finite_weights(model, job.eval.model);
  QuantizeReport report{.bytes_before = variable_bytes(model.state())};
  const Path& typical = job.calibration.empty() ? eval.data : job.calibration;
  OnnxModel quantized =
      model.quantized([&] { report.before = measure(eval, eval.model, typical); });
  eval = silenced(eval);
  if (typical != eval.data) report.before = run_eval(eval);
  carry_description(eval.model, quantized);
  if (eval.tokenizer.empty() && kind_of_onnx(eval.model) == ModelKind::Text) {
    eval.tokenizer = tokenizer_beside(eval.model).string();
  }
  quantized.save(job.out);
  report.bytes_after = static_cast<int64_t>(std::filesystem::file_size(job.out));
  report.after = measure(eval, job.out, eval.data);
  return report;
}

}  // namespace

QuantizeReport run_quantize(const QuantizeJob& job) {
  const std::string& model = job.eval.model;
  refuse_untrained(model);
  const bool is_language = !is_onnx_model(model) && kind_of(model, job.eval.hub) == ModelKind::Text;
  return is_language ? quantize_weights(job) : quantize_graph(job);
}

}  // namespace impel
