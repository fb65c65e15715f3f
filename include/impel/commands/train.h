// `impel train`, as a function.
#pragma once
#include "impel/arrays.h"
#include "impel/commands/image_options.h"
#include "impel/hub.h"
#include "impel/nn/lora.h"
#include "impel/text_options.h"
#include "impel/trainer.h"

namespace impel {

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

/// What is left out, here and in `options`, follows the model's recipe in docs/cli.md.
struct TrainJob {
  std::string model;
  std::filesystem::path data;
  NamedArrays arrays;                ///< In place of `data`, as `array_split` takes them.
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

}  // namespace impel
