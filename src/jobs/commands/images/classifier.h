// A model that gives a result for each picture or array, with the preparation of its inputs and the
// names of its classes.
#pragma once
#include "impel/image_model.h"
#include "jobs/commands/images/samples.h"
#include "jobs/commands/images/standardizer.h"
#include "jobs/commands/objective.h"

namespace impel {

class Imported;

struct Classifier {
  std::shared_ptr<nn::Layer> model;
  ImageModel* backbone = nullptr;  ///< `model`, if it is a ResNet or a ViT.
  Imported* imported = nullptr;    ///< `model`, if it is an ONNX one.
  std::string architecture;
  std::string config;  ///< Of one that is neither.
  std::vector<std::string> labels;
  ScoreKind scores = ScoreKind::OneLabel;
  Shape input;
  /// Whether arrays of another size are pictures to resize, rather than a mistake.
  bool resizes = false;
  Standardizer standardizer;
  Standardizer targets;               ///< If they are numbers that the model learns standardised.
  std::optional<Preprocessing> view;  ///< By default, a picture is squeezed to `input`.
  bool embeds = false;

  [[nodiscard]] static Classifier of(ImageModel model);

  /// Throws `Error` if it takes vectors.
  [[nodiscard]] Preprocessing preprocessing() const;

  /// From raw inputs.
  [[nodiscard]] Task task(const Emphasis& emphasis = {}) const;
  [[nodiscard]] SavedModel description() const;

  /// Readies it to predict, or to embed if that is asked or it has no labels. Throws `Error`,
  /// beginning with `source`, if it cannot.
  void prepare_to_predict(bool embed, std::string_view source);
  /// After that: from raw inputs to outputs, and from one sample's to what they say.
  [[nodiscard]] Tensor outputs_for(const Tensors& inputs) const;
  [[nodiscard]] Prediction prediction_of(std::span<const float> outputs) const;

  /// Before anything is read: an ONNX model takes arrays of floats as they are.
  void expect(const DatasetPtr& arrays, const ImageOptions& options);

  /// Throws `Error` unless the samples suit the model, and have its labels.
  [[nodiscard]] DatasetPtr read(const Samples& samples,
                                const std::optional<Augmentation>& augmentation = {}) const;
  /// Throws `Error`, beginning with `source`, unless arrays of that type suit the model.
  void check_arrays(const TensorType& found, std::string_view source) const;
  /// Throws `Error` unless PNG and JPEG files do.
  void check_files(std::string_view source) const;

  /// A ResNet, a ViT or an ONNX model expects pixels from 0 to 255. This is what brings `arrays` to
  /// that, if they hold floats from 0 to 1 or values of 16 bits. For any other model it is 1.
  [[nodiscard]] float gain_for(const Dataset& arrays, bool has_16_bits) const;
};

/// Throws `Error` if `model` is not a whole model, or is the name of an architecture.
[[nodiscard]] Classifier load_classifier(const std::string& model,
                                         const ImageModelOptions& options);

/// For `eval` and `predict`, which may also name an ONNX model.
[[nodiscard]] Classifier classifier_for(const std::string& model, const ImageOptions& image,
                                        const std::vector<std::string>& labels,
                                        const HubOptions& hub, const Notify& on_notice);

}  // namespace impel
