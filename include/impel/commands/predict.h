// `impel predict`, as a function.
#pragma once
#include <array>

#include "impel/commands/image_options.h"
#include "impel/evaluate.h"
#include "impel/hub.h"
#include "impel/text_options.h"

namespace impel {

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
  bool truncated = false;  ///< Whether the model read only a part of the text.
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

struct PredictInputs {
  /// PNG, JPEG and NumPy files, and folders to search for pictures. Or files of lines, and tables.
  std::vector<std::filesystem::path> files;
  std::vector<std::string> texts;  ///< For a language model. They come before `files`.
  Tensor array;  ///< Samples along its first axis, as in an .npy file. They come before `files`.
  std::string
      table;  ///< For a model of a table: rows as CSV, or as JSON. They come before `files`.
  /// The folder for their masks and overlays, by default a new one under "runs". For tables, a
  /// file that takes each `Prediction::csv`.
  std::filesystem::path out;
};

struct PredictJob {
  std::string model;
  PredictInputs inputs;
  EvaluateOptions options;
  /// If set, an input that cannot be read is reported here and passed over, instead of thrown.
  std::function<void(const Error&)> on_unreadable;
  TextOptions text;
  bool embed = false;  ///< It is implied for a model with no labels.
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

using OnPrediction = std::function<void(const Prediction&)>;

/// Gives `on_prediction` a result for each picture, sample, row or text, in order. Each call loads
/// the model: to answer many, keep a `LoadedModel`.
void run_predict(const PredictJob& job, const OnPrediction& on_prediction);

}  // namespace impel
