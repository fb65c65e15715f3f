// Gives each family of models its inputs, outputs and metadata as an ONNX file.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "data/table/features/encoding.h"
#include "formats/json.h"
#include "formats/onnx/model.h"
#include "impel/onnx.h"
#include "impel/onnx_export.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/images/classifier.h"
#include "jobs/commands/images/own_model.h"
#include "jobs/commands/images/segmenter.h"
#include "jobs/commands/images/targets.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/onnx/imported.h"
#include "jobs/commands/onnx/pictures.h"
#include "jobs/commands/table/table_model.h"
#include "jobs/commands/text/jobs.h"
#include "jobs/commands/text/presets.h"
#include "jobs/commands/text/readout.h"
#include "models/language/model.h"

namespace impel {
namespace {

struct Exported {
  std::shared_ptr<nn::Module> model;
  Function forward;
  std::vector<ExportInput> inputs;
  std::string output;
  std::vector<std::string> labels;
  std::string preprocessing;  // JSON, or empty.
};

Exported of_layer(const std::shared_ptr<nn::Layer>& layer, const Shape& sample,
                  std::vector<std::string> labels, std::string preprocessing) {
  ExportInput input{"input", DType::F32, {"batch"}};
  input.shape.insert(input.shape.end(), sample.begin(), sample.end());
  return {layer,
          [layer](const Tensors& inputs) -> Tensors { return {layer->forward(inputs[0])}; },
          {input},
          "logits",
          std::move(labels),
          std::move(preprocessing)};
}

Shape resized_sample(const Shape& sample, const ExportJob& job) {
  return job.image_size ? Shape{sample[0], *job.image_size, *job.image_size} : sample;
}

Exported untrained_own(const ExportJob& job) {
  ModelConfig config = usual_config(job.model);
  config.input = resized_sample(config.input, job);
  return of_layer(make_model(config), config.input, {}, {});
}

Exported exported_classifier(const ExportJob& job) {
  const ImageModelOptions options{
      .image_size = job.image_size, .hub = job.hub, .on_notice = job.on_notice};
  const Classifier classifier = is_untrained(job.model)
                                    ? Classifier::of(ImageModel::create(job.model, options))
                                    : load_classifier(job.model, options);
  const ImageModel* backbone = classifier.backbone;
  if (backbone == nullptr && job.image_size) {
    fail("{}: takes only the size that it was trained on; leave --image-size out", job.model);
  }
  const Json task{{"task", task_name(classifier.scores)}};
  Exported exported =
      of_layer(classifier.model, classifier.input, classifier.labels,
               describe_input(classifier.input, classifier.standardizer,
                              backbone != nullptr ? classifier.preprocessing() : Preprocessing{},
                              task.dump()));
  if (backbone != nullptr && (job.embed || classifier.labels.empty())) {
    exported.forward = [backbone](const Tensors& x) -> Tensors { return {backbone->embed(x[0])}; };
    exported.output = "embedding";
    exported.labels.clear();
    return exported;
  }
  if (classifier.scores == ScoreKind::Numbers) {
    exported.forward = [classifier](const Tensors& x) -> Tensors {
      return {classifier.targets.undo(classifier.model->forward(x[0]))};
    };
    exported.output = "values";
  }
  return exported;
}

Exported exported_segmenter(const ExportJob& job) {
  const Segmenter segmenter = load_segmenter(job.model);
  const Window& tile = segmenter.tile;
  const Shape sample = resized_sample({tile.channels, tile.height, tile.width}, job);
  Json saved = Json::parse(segmenter.description().preprocessing);
  saved.erase("tile");
  return of_layer(segmenter.model, sample, segmenter.labels,
                  describe_input(sample, segmenter.standardizer, {}, saved.dump()));
}

Exported exported_table(const ExportJob& job) {
  const TableModel table = TableModel::load(job.model, {});
  Exported exported =
      of_layer(table.model, {table.encoder.features()}, table.outputs(), table.encoder.to_json());
  if (table.classifies()) return exported;
  exported.forward = [table](const Tensors& x) -> Tensors {
    const data::Field& target = data::TableEncoding::of(table.encoder).target;
    return {table.model->forward(x[0]) * target.deviation + target.mean};
  };
  exported.output = "values";
  return exported;
}

// Prompts are often padded at the start, but a model takes padding only at the end. So the tokens
// are moved to the front, and each result is taken from where its token went.
TextInputs packed(const Tensor& ids, const Tensor& mask) {
  const Tensor places = maximum(cumsum(mask, 1) - 1, 0);
  return {.ids = scatter_add(zeros_like(ids), places, ids * mask, 1), .places = places};
}

Exported of_language(const std::shared_ptr<LanguageModel>& model) {
  model->merge_lora();
  const LanguageModelInfo& info = model->info();
  const auto ids = [&](const char* name, const char* length = "length") {
    return ExportInput{name, DType::I64, {"batch", {length, 1, info.context}}};
  };
  Exported exported{.model = model,
                    .inputs = {ids("input_ids"), ids("attention_mask")},
                    .output = info.head == HeadKind::None ? "last_hidden_state" : "logits",
                    .labels = info.labels};
  if (!info.folder.empty() && !read_text_options(info.folder).task.empty()) {
    exported.preprocessing = load_description(info.folder).preprocessing;
  }
  const auto& encoder = language::Model::of(*model).design.encoder;
  if (info.structure == TransformerKind::EncoderDecoder) {
    exported.inputs.push_back(ids("decoder_input_ids", "decoder_length"));
  } else if (encoder && encoder->types > 1) {
    exported.inputs.push_back(ids("token_type_ids"));
  }
  exported.forward = [model, kind = info.structure](const Tensors& x) -> Tensors {
    if (kind == TransformerKind::Decoder) return {model->forward(packed(x[0], x[1]))};
    TextInputs inputs{x[0], sum(x[1], 1)};
    if (x.size() > 2) (kind == TransformerKind::Encoder ? inputs.types : inputs.decoder_ids) = x[2];
    return {model->forward(inputs)};
  };
  return exported;
}

Exported exported_text(const ExportJob& job) {
  if (is_untrained(job.model)) {
    const Preset& preset = *find_preset(job.model);
    const bool encodes = preset.structure == TransformerKind::Encoder;
    return of_language(std::make_shared<LanguageModel>(LanguageModel::from_config(
        untrained_config(preset), {encodes ? HeadKind::None : HeadKind::NextToken})));
  }
  const LanguageModelOptions options{.hub = job.hub, .on_notice = job.on_notice};
  if (!job.embed) {
    return of_language(std::make_shared<LanguageModel>(LanguageModel::load(job.model, options)));
  }
  const auto text = std::make_shared<TextModel>(load_text_model(job.model, options));
  Exported exported = of_language({text, &text->model});
  if (text->model.info().structure != TransformerKind::Encoder) return exported;
  exported.forward = [readout = Readout(*text, true)](const Tensors& x) -> Tensors {
    return {readout.forward({x[0], sum(x[1], 1), x.size() > 2 ? x[2] : Tensor()})};
  };
  exported.output = "embedding";
  exported.labels.clear();
  return exported;
}

Exported exported_model(const ExportJob& job) {
  if (is_onnx_model(job.model)) fail("{}: is an ONNX model already", job.model);
  if (job.image_size.value_or(1) < 1) {
    fail("the image size must be at least 1, not {}", *job.image_size);
  }
  const ModelKind kind = kind_of(job.model, job.hub);
  if (kind == ModelKind::Text || kind == ModelKind::Table) {
    if (job.image_size) fail("{}: takes no images, so it has no --image-size", job.model);
    return kind == ModelKind::Text ? exported_text(job) : exported_table(job);
  }
  if (is_untrained(job.model) && is_own_architecture(job.model)) {
    return untrained_own(job);
  }
  return kind == ModelKind::Segmenter ? exported_segmenter(job) : exported_classifier(job);
}

std::vector<std::string> ports_of(const std::vector<onnx::ValueInfo>& values) {
  std::vector<std::string> ports;
  for (const onnx::ValueInfo& value : values) {
    std::vector<std::string> sizes;
    for (const onnx::Dimension& each : value.shape.value()) {
      sizes.push_back(each.size ? std::to_string(*each.size) : each.symbol);
    }
    ports.push_back(
        fmt::format("{}: {}[{}]", value.name, onnx::name_of(value.type), fmt::join(sizes, ", ")));
  }
  return ports;
}

}  // namespace

ExportReport run_export(const ExportJob& job) {
  if (job.file.extension() != ".onnx") fail("{}: the name must end in .onnx", job.file.string());
  const UseGenerator seeded{Generator(job.seed)};
  const Exported exported = exported_model(job);
  if (job.embed && exported.output != "embedding") {
    fail("{}: --embed is for a ResNet, a ViT or a trained text encoder", job.model);
  }
  if (is_untrained(job.model) && job.on_notice) {
    job.on_notice(job.model + " is an architecture, so the weights are random");
  }
  ExportOptions options{exported.inputs, {exported.output}};
  options.opset = job.opset.value_or(options.opset);
  if (!exported.labels.empty()) {
    options.metadata[kLabelsKey] = write_json(exported.labels, "the labels");
  }
  if (!exported.preprocessing.empty()) {
    options.metadata[kPreprocessingKey] = exported.preprocessing;
  }
  export_onnx(*exported.model, exported.forward, job.file, options);
  const onnx::Graph graph = onnx::read_model(job.file).graph;
  return {ports_of(graph.inputs), ports_of(graph.outputs), options.opset, std::ssize(graph.nodes)};
}

}  // namespace impel
