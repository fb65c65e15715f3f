// Each job of the command line, as a function; for `generate`, see `TextModel`.
// Link `impel::commands`; docs/cli.md has the details.
//
// A `model` is the name of a built-in architecture, a folder or a hub id.
#pragma once
#include <array>
#include <chrono>

#include "impel/generate.h"
#include "impel/models.h"
#include "impel/rates.h"
#include "impel/text_options.h"
#include "impel/trainer.h"

namespace impel {

[[nodiscard]] std::string_view version();

/// Told in a line of such things as a new head, or texts that were truncated.
using Notify = std::function<void(std::string_view)>;

/// What a training job made of its model and its data.
struct TrainSetup {
  std::string architecture;
  int64_t parameters = 0;
  int64_t trained_parameters = 0;
  std::string
      task;  ///< For text, as `TextOptions` names it. For images, "classify" or "multi-label".
  std::string samples;  ///< What they are, such as "[1, 28, 28] in 10 classes".
  std::vector<std::string> labels;
  int64_t train_samples = 0;
  int64_t validation_samples = 0;
  bool held_out = false;  ///< Whether the validation samples were taken from the training data.
  int64_t truncated = 0;  ///< How many of all those had their texts cut.
  double learning_rate = 0;
  std::string schedule;
  std::filesystem::path folder;
};

/// Of a built-in language model. What is left out is as its preset has it.
struct ModelSizes {
  std::string preset;  ///< For "transformer": "small", the default, or "base".
  std::optional<int64_t> layers;
  std::optional<int64_t> width;
  std::optional<int64_t> heads;
  std::optional<int64_t> inner;
  std::optional<int64_t> vocabulary;  ///< The most tokens to learn from the data.
  std::optional<double> dropout;

  bool operator==(const ModelSizes&) const = default;
};

/// How pictures are read. What is left out follows the model and the data; see docs/images.md.
struct ImageOptions {
  /// The height and width of the model's input. For segmentation, of the crops and the tiles.
  std::optional<int64_t> size;
  std::optional<int64_t> channels;
  /// Any of "crop", "flip", "flip-vertical", "jitter" and "mixup". Empty for none.
  std::optional<std::vector<std::string>> augment;

  // For an ONNX model.
  std::vector<double> mean;  ///< Of pixels from 0 to 1: one for all channels, or one for each.
  std::vector<double> deviation;
  std::optional<int64_t> resize;  ///< The shorter side before the crop, or 0 to squeeze it whole.

  bool operator==(const ImageOptions&) const = default;
};

/// What is left out, here and in `options`, follows the model's recipe in docs/cli.md.
struct TrainJob {
  std::string model;
  std::filesystem::path data;
  std::filesystem::path validation;  ///< By default the data's own split, or else a part of it.
  std::optional<int64_t> classes;    ///< By default as many as `labels`, or as the data shows.
  std::vector<std::string> labels;   ///< The classes' names. By default, as the data has them.
  /// What each class's samples count for in the training loss, or else the inverse of their share.
  std::vector<double> class_weights;
  bool balance_classes = false;
  std::optional<double> label_smoothing;

  ImageOptions image;
  bool freeze = false;  ///< Whether to train only the head of a ResNet, a ViT or an ONNX model.
  /// Of an ONNX model: the patterns of more parameters to keep as they are, as `freeze` takes them.
  std::vector<std::string> frozen;
  bool freeze_batch_norm = false;  ///< Whether an ONNX model's batch norms keep their statistics.

  /// For `mlp` on a table: `target`, `task`, and as `text` the columns to read as categories.
  TextOptions text;

  // For language models. An ONNX model takes `tokenizer` and `lora`.
  ModelSizes sizes;
  std::string tokenizer;  ///< For a built-in one: a folder or a hub id. By default it is learnt.
  std::optional<nn::LoraOptions> lora;
  bool merge = false;  ///< Whether to end with a whole model rather than with an adapter.

  std::string optimizer = "adamw";      ///< Or "lamb", or with momentum 0.9 "sgd" or "lars".
  std::optional<double> learning_rate;  ///< The peak.
  std::optional<double> weight_decay;
  std::string schedule;           ///< "one-cycle", "cosine", "linear" or "constant".
  std::optional<int64_t> warmup;  ///< In steps.

  bool report = true;   ///< Whether to write report.html; see docs/watching.md.
  std::string command;  ///< That repeats the run, for the report.

  /// The seed also gives the initial weights. With no folder, a new one is made under "runs".
  TrainOptions options;
  HubOptions hub;
  Notify on_notice;
  /// Called just before `options.on_start`.
  std::function<void(const TrainSetup&)> on_setup;
};

struct TrainReport {
  TrainSetup setup;
  TrainResult result;
};

TrainReport run_train(const TrainJob& job);

struct EvalJob {
  std::string model;
  std::filesystem::path data;
  EvaluateOptions options;
  TextOptions text;   ///< By default, as the model was trained.
  int64_t beams = 1;  ///< Of the translations whose BLEU is taken.
  HubOptions hub;
  Notify on_notice;

  // For an ONNX model, where the file does not say.
  ImageOptions image;
  std::vector<std::string> labels;
  std::string tokenizer;
};

[[nodiscard]] Evaluation run_eval(const EvalJob& job);

/// A stretch of a text that has one tag, or that is one entity.
struct TaggedSpan {
  std::string text;
  std::string label;
  int64_t begin = 0;  ///< In bytes.
  int64_t end = 0;
  double score = 0;
};

/// An object that was found in a picture.
struct Detection {
  std::string label;
  int64_t index = 0;
  double score = 0;
  std::array<float, 4> box{};  ///< Left, top, right and bottom, in the upright picture's pixels.
  std::filesystem::path mask;  ///< The file written for it, if the model gives masks.
};

struct Prediction {
  /// Which of the members below are filled in.
  enum class Kind : uint8_t { Label, Labels, Values, Spans, Embedding, Mask, Boxes };

  std::string input;  ///< A file's path, or a text.
  Kind kind = Kind::Label;
  std::string label;
  int64_t index = 0;
  double score = 0;                 ///< The class's probability.
  std::vector<std::string> labels;  ///< Those more likely than not.
  /// Their probabilities, or beside a `label` those of all the classes; the numbers; or the
  /// embedding.
  std::vector<float> values;
  std::vector<TaggedSpan> spans;
  /// The files written for a mask, whose `labels` cover the shares of the image in `values`.
  std::filesystem::path mask;
  std::filesystem::path overlay;
  std::vector<Detection> boxes;  ///< Best first. They are drawn in `overlay`.
  /// For a table: its row with the prediction added, as CSV. The first comes after the header.
  std::string csv;
  std::optional<double> value;  ///< For a table: the number in `values`, with all its digits.
};

/// One line of JSON, as `impel predict --json` prints it.
[[nodiscard]] std::string to_json(const Prediction& prediction);

struct PredictJob {
  std::string model;
  /// PNG and JPEG files, and folders to search for them. Or files of lines, and tables.
  std::vector<std::filesystem::path> inputs;
  EvaluateOptions options;
  /// If set, an input that cannot be read is reported here and passed over, instead of thrown.
  std::function<void(const Error&)> on_unreadable;
  std::vector<std::string> texts;  ///< For a language model. They come before `inputs`.
  TextOptions text;
  bool embed = false;  ///< It is implied for a model with no labels.
  /// The folder for masks and overlays. By default a new one under "runs". For tables, a
  /// file that takes each `Prediction::csv`.
  std::filesystem::path out;
  HubOptions hub;
  Notify on_notice;

  // For an ONNX model, where the file does not say.
  ImageOptions image;
  std::vector<std::string> labels;
  std::string tokenizer;
  /// The score that a box must pass: by default 0.25 for a YOLO, and 0.5 for an R-CNN.
  std::optional<double> threshold;
  /// The IoU above which the worse of a YOLO's two boxes is dropped. By default 0.45.
  std::optional<double> overlap;
};

/// Gives `on_prediction` a result for each image or text, in order.
void run_predict(const PredictJob& job,
                 const std::function<void(const Prediction&)>& on_prediction);

/// A language model with all that it needs to read text.
struct TextModel {
  LanguageModel model;
  Tokenizer tokenizer;
  TextOptions text;  ///< As Impel trained it, if it did.

  /// For `generate`, with the prefix that it was trained with.
  [[nodiscard]] Prompt prompt_for(std::string_view words) const;
  /// Writes all three, replacing any model that is there.
  void save(const std::filesystem::path& folder, const ProcessGroup& group = {}) const;
};

/// As `LanguageModel::load`. For a built-in name, the error suggests a model that has been trained.
[[nodiscard]] TextModel load_text_model(const std::string& model,
                                        const LanguageModelOptions& options = {});

struct InspectJob {
  std::string model;
  std::map<std::string, int64_t> sizes;  ///< Of an ONNX model's symbolic dimensions.
  HubOptions hub;
  Notify on_notice;
};

struct InspectReport {
  std::string format;
  /// Each as "logits: float[batch, 10]".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, Shape>> parameters;
  /// Of one forward pass on `planned_for`. There are none if its shapes depend on the data.
  std::optional<int64_t> flops;
  std::vector<TensorType> planned_for;
  std::map<std::string, int64_t> ops;  ///< How many nodes an ONNX model has of each.
  std::vector<std::string> stops_running;
  std::vector<std::string> stops_training;
};

[[nodiscard]] InspectReport run_inspect(const InspectJob& job);

struct RunJob {
  std::string model;              ///< An ONNX model.
  std::filesystem::path inputs;   ///< Safetensors or .npz, or .npy for the only input.
  std::filesystem::path outputs;  ///< If given, where they are written: .safetensors or .npz.
  Execution execution;
  Notify on_notice;
};

/// From named tensors to named tensors.
nn::NamedTensors run_graph(const RunJob& job);

struct BenchJob {
  std::string model;
  std::string mode = "train";  ///< Or "infer", or for a model that writes "decode": a token a step.
  std::optional<int64_t> batch_size;         ///< By default 64 images or 4 texts, or 1 to decode.
  std::optional<int64_t> length;             ///< The tokens in each text. By default 128.
  std::optional<int64_t> image_size;         ///< The height and width, if not the model's own.
  std::optional<nn::WeightFormat> quantize;  ///< For a language model that is not trained.
  std::optional<int64_t> steps;              ///< How many to time. By default, a second's worth.
  uint64_t seed = 0;
  Execution execution;
  Parallelism parallel;  ///< For training. The batch is over all the ranks, and must divide.
  HubOptions hub;
  /// What `first_step_ms` is counted from.
  std::chrono::steady_clock::time_point launched = std::chrono::steady_clock::now();
};

struct BenchReport {
  Placement placement;
  int64_t batch_size = 0;
  int64_t steps = 0;
  double step_ms = 0;  ///< The median: on a GPU, of rounds of steps that are queued back to back.
  double first_step_ms = 0;
  double compile_ms = 0;  ///< To trace and compile the step, which the first step includes.
  int64_t flops = 0;      ///< In one step, as are the launches.
  int64_t launches = 0;
  bool replays = false;       ///< Whether a GPU takes them as one graph.
  int64_t planned_bytes = 0;  ///< In the device's own memory, as is the peak.
  int64_t peak_bytes = 0;
};

/// Times the trainer's own step or the forward pass, on random data and with no dropout. Images
/// take SGD with momentum, and text AdamW.
[[nodiscard]] BenchReport run_bench(const BenchJob& job);

struct ExportJob {
  std::string model;
  std::filesystem::path file;
  std::optional<int64_t> opset;       ///< By default that of `ExportOptions`.
  std::optional<int64_t> image_size;  ///< The height and width, if not the model's own.
  bool embed = false;  ///< Whether to give embeddings. It is implied for images with no labels.
  uint64_t seed = 0;   ///< Of a built-in architecture's weights.
  HubOptions hub;
  Notify on_notice;
};

struct ExportReport {
  /// Each as "logits: float[batch, 10]".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int64_t opset = 0;
  int64_t nodes = 0;
};

/// Writes the model as an ONNX file, with its labels and its preprocessing; see docs/export.md.
ExportReport run_export(const ExportJob& job);

struct QuantizeJob {
  /// The model, and how to score it. A language model may do without data.
  EvalJob eval;
  nn::WeightFormat format = nn::WeightFormat::Int8;
  std::filesystem::path out;          ///< A folder for a language model, and else an ONNX file.
  std::filesystem::path calibration;  ///< For the latter, typical data. By default `eval.data`.
};

struct QuantizeReport {
  int64_t bytes_before = 0;  ///< Of the weights.
  int64_t bytes_after = 0;
  std::optional<Evaluation> before;
  std::optional<Evaluation> after;
};

/// Writes a quantised copy of the model; see docs/quantization.md.
QuantizeReport run_quantize(const QuantizeJob& job);

struct DevicesJob {
  std::string device = "auto";  ///< One to report on, or "auto" for all.
  int threads = 0;
  bool recalibrate = false;  ///< Whether to measure again the rates that are cached.
};

struct DeviceReport {
  DeviceInfo info;
  DeviceRates rates;  ///< Zero for a device that cannot be used.
};

[[nodiscard]] std::vector<DeviceReport> run_devices(const DevicesJob& job = {});

}  // namespace impel
