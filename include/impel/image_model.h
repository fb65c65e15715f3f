// ResNets and vision transformers, from transformers' and timm's checkpoints or from scratch. Link
// `impel::vision`; docs/vision-models.md is the guide.
#pragma once
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "impel/checkpoint.h"
#include "impel/hub.h"
#include "impel/image.h"
#include "impel/nn/module.h"

namespace impel {

struct ImageModelOptions {
  /// By default, the checkpoint's. A head that was trained for other labels is replaced.
  std::vector<std::string> labels;
  /// Whether a picture may have several of `labels`. Without them, the checkpoint says.
  bool multi_label = false;
  /// The side of the square input, in pixels. A trained ViT's positions are interpolated to it.
  std::optional<int64_t> image_size;
  /// A first layer that was trained on RGB is summed for one channel, and repeated for other
  /// counts.
  std::optional<int64_t> channels;
  HubOptions hub;
  Notify on_notice;
};

struct ImageModelInfo {
  std::string family;        ///< "resnet" or "vit".
  std::string architecture;  ///< Such as "resnet50", and usable in a folder's name.
  /// Empty for a checkpoint with no head, which can only `embed`.
  std::vector<std::string> labels;
  Preprocessing preprocessing;
  bool has_new_head = false;  ///< Whether the head has random weights.
  bool multi_label = false;
};

namespace vision {
struct Model;
}

/// An image classifier, with the results and the parameter names of the library that it came from.
class ImageModel final : public nn::Layer {
 public:
  /// Opens a folder or a hub id. It is not in training mode. Throws `Error`, naming it, for a
  /// weight that is missing or misshapen, and for an option that would change the result and that
  /// Impel lacks.
  [[nodiscard]] static ImageModel load(std::string_view model,
                                       const ImageModelOptions& options = {});

  /// One of `names`, with random weights that take no memory yet. By default it has 1,000 classes
  /// and takes RGB at 224 px, standardised as for ImageNet.
  [[nodiscard]] static ImageModel create(std::string_view name,
                                         const ImageModelOptions& options = {});
  [[nodiscard]] static std::vector<std::string> names();

  ImageModel(ImageModel&&) noexcept;
  ImageModel& operator=(ImageModel&&) noexcept;
  ~ImageModel() override;

  void visit(nn::Visitor& visitor) override;

  /// Standardised [batch, channels, height, width] -> scores [batch, labels]. A ResNet takes any
  /// height and width, and a ViT only those of its preprocessing.
  [[nodiscard]] Tensor forward(const Tensor& images) const override;
  /// What the head is given, [batch, features].
  [[nodiscard]] Tensor embed(const Tensor& images) const;

  [[nodiscard]] const ImageModelInfo& info() const;

  /// The parameters of the head, if it has one.
  [[nodiscard]] Variables head() const;
  /// Freezes all but the head. A batch norm whose weights are frozen keeps its statistics too,
  /// whatever the mode, and `unfreeze` undoes both.
  void freeze_backbone();

  /// For `CheckpointOptions::description`.
  [[nodiscard]] SavedModel description() const;
  /// Writes a folder that timm opens if the model came from there, and else transformers.
  void save(const std::filesystem::path& folder) const;

 private:
  explicit ImageModel(std::unique_ptr<vision::Model> model);

  std::unique_ptr<vision::Model> model_;
};

/// Whether the folder's config.json is that of a vision model of transformers or timm, whether or
/// not Impel has its architecture.
[[nodiscard]] bool is_image_model(const std::filesystem::path& folder);

}  // namespace impel
