// Hands predicting to the code for its kind of model.
#include "base/fail.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/predictor.h"
#include "models/language/model.h"

namespace impel {
namespace {

std::unique_ptr<Predictor> open_predictor(const PredictJob& job, ModelKind kind) {
  check_onnx_options(job, kind);
  if ((job.threshold || job.overlap) && kind != ModelKind::Detector) {
    fail("{}: finds no boxes, which --threshold and --overlap are for", job.model);
  }
  if (kind == ModelKind::Text) return text_predictor(job);
  if (kind == ModelKind::Table) return table_predictor(job);
  refuse_text_options(job.text, job.model);
  if (kind == ModelKind::Detector) return box_predictor(job);
  return kind == ModelKind::Segmenter ? mask_predictor(job) : label_predictor(job);
}

void check_inputs(const PredictInputs& inputs, const std::string& model, ModelKind kind) {
  if (!inputs.out.empty() && (kind == ModelKind::Text || kind == ModelKind::Classifier)) {
    fail("--out is for masks, boxes and tables. Redirect standard output to keep these results.");
  }
  const char* taken = kind == ModelKind::Text    ? "texts"
                      : kind == ModelKind::Table ? "tables"
                                                 : "images";
  if (!inputs.texts.empty() && kind != ModelKind::Text) {
    fail("{}: there is no such file, and the model takes {}", inputs.texts[0], taken);
  }
  if (inputs.array.defined() && (kind == ModelKind::Text || kind == ModelKind::Table)) {
    fail("{}: takes {}, not arrays", model, taken);
  }
  if (!inputs.table.empty() && kind != ModelKind::Table)
    fail("{}: takes {}, not rows", model, taken);
}

void refuse_for_writer(const PredictJob& job) {
  check_onnx_options(job, ModelKind::Text);
  const TextOptions& text = job.text;
  if (job.embed || job.threshold || job.overlap || job.options.batch_size || text.prefix ||
      text.max_length || !text.text.empty()) {
    fail("{}: writes text, so it takes none of the options for predicting", job.model);
  }
}

}  // namespace

void run_predict(const PredictJob& job, const OnPrediction& on_prediction) {
  const ModelKind kind = kind_of(job.model, job.hub);
  check_inputs(job.inputs, job.model, kind);
  Seat seat(job.options.execution, false);
  open_predictor(job, kind)->run(job.inputs, seat, on_prediction);
}

struct LoadedModel::State {
  explicit State(PredictJob given) : job(std::move(given)), seat(job.options.execution, true) {}

  // One that is of no kind that `predict` knows can still be run.
  void open_graph() {
    try {
      kind = kind_of(job.model, job.hub);
      predictor = open_predictor(job, kind);
    } catch (const RunError&) {
      throw;
    } catch (const Error& error) {
      refusal = error.what();
    }
    graph = OnnxModel::load(job.model, {.on_notice = predictor ? nullptr : job.on_notice});
  }

  PredictJob job;
  Seat seat;
  ModelKind kind = ModelKind::Classifier;
  std::unique_ptr<Predictor> predictor;
  std::string refusal;  // Why there is none.
  std::optional<OnnxModel> graph;
  std::optional<TextModel> writer;
};

LoadedModel::LoadedModel(PredictJob given) : state_(std::make_unique<State>(std::move(given))) {
  State& state = *state_;
  const PredictJob& job = state.job;
  check_execution(job.options.execution);
  refuse_untrained(job.model);
  if (is_onnx_model(job.model)) {
    state.open_graph();
    return;
  }
  state.kind = kind_of(job.model, job.hub);
  if (takes_text() && language::peek(job.model, job.hub).head == HeadKind::NextToken) {
    refuse_for_writer(job);
    state.writer = load_text_model(job.model, {.hub = job.hub, .on_notice = job.on_notice});
    state.writer->model.merge_lora();
    state.refusal = job.model + ": writes text, so use generate";
  } else {
    state.predictor = open_predictor(job, state.kind);
  }
}

LoadedModel::LoadedModel(LoadedModel&&) noexcept = default;
LoadedModel& LoadedModel::operator=(LoadedModel&&) noexcept = default;
LoadedModel::~LoadedModel() = default;

bool LoadedModel::writes_text() const { return state_->writer.has_value(); }

bool LoadedModel::takes_text() const { return state_->kind == ModelKind::Text; }

void LoadedModel::predict(const PredictInputs& inputs, const OnPrediction& on_prediction) {
  State& state = *state_;
  if (!state.predictor) throw Error(state.refusal);
  check_inputs(inputs, state.job.model, state.kind);
  state.predictor->run(inputs, state.seat, on_prediction);
}

std::vector<Prediction> LoadedModel::predict(const PredictInputs& inputs) {
  std::vector<Prediction> all;
  predict(inputs, [&](const Prediction& each) { all.push_back(each); });
  return all;
}

nn::NamedTensors LoadedModel::run(const nn::NamedTensors& inputs) {
  State& state = *state_;
  if (!state.graph) refuse_nameless(state.job.model);
  return run_named(*state.graph, inputs, state.seat);
}

TextModel& LoadedModel::writer() {
  State& state = *state_;
  if (!state.writer) fail("{}: does not write text", state.job.model);
  return *state.writer;
}

}  // namespace impel
