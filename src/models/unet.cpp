#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "impel/nn/layers.h"
#include "models/families.h"

namespace impel {
namespace {

constexpr int kUnetLevels = 4;
// Each level halves the image.
constexpr int64_t kUnetStride = 1 << kUnetLevels;
constexpr int64_t kWidestUnet = 1024;

nn::Sequential double_convolution(int64_t in, int64_t out) {
  return {{"conv1", nn::Conv2d(in, out, 3, {.padding = 1}, nn::Bias::No)},
          {"bn1", nn::BatchNorm(out)},
          relu,
          {"conv2", nn::Conv2d(out, out, 3, {.padding = 1}, nn::Bias::No)},
          {"bn2", nn::BatchNorm(out)},
          relu};
}

class Unet : public nn::Layer {
 public:
  explicit Unet(const ModelConfig& config)
      : channels_(config.input[0]),
        bottom_(double_convolution(config.width * kUnetStride / 2, config.width * kUnetStride)),
        head_(config.width, config.classes, 1) {
    for (int level = 0; level < kUnetLevels; ++level) {
      const int64_t width = config.width << level;
      down_.push_back(double_convolution(level == 0 ? channels_ : width / 2, width));
      upsample_.emplace_back(2 * width, width, 2, ConvOptions{.stride = 2});
      up_.push_back(double_convolution(2 * width, width));
    }
  }

  void visit(nn::Visitor& visitor) override {
    visitor.children("down", down_);
    visitor.child("bottom", bottom_);
    visitor.children("upsample", upsample_);
    visitor.children("up", up_);
    visitor.child("head", head_);
  }

  [[nodiscard]] Tensor forward(const Tensor& images) const override {
    if (images.rank() != 4 || images.dim(1) != channels_) {
      fail("this unet takes [batch, {}, height, width], not {}", channels_, images.shape());
    }
    const auto margin = [&](int axis) {
      return round_up(images.dim(axis), kUnetStride) - images.dim(axis);
    };
    Tensor x = pad(images, {0, 0, 0, 0}, {0, 0, margin(2), margin(3)});
    Tensors skips;
    for (const nn::Sequential& block : down_) x = max_pool(skips.emplace_back(block(x)), 2);
    x = bottom_(x);
    for (int level = kUnetLevels - 1; level >= 0; --level) {
      x = up_[level](concatenate({skips[level], upsample_[level](x)}, 1));
    }
    return slice(slice(head_(x), 2, 0, images.dim(2)), 3, 0, images.dim(3));
  }

 private:
  int64_t channels_;
  // Each list starts at the finest level.
  std::vector<nn::Sequential> down_;
  nn::Sequential bottom_;
  std::vector<nn::ConvTranspose2d> upsample_;
  std::vector<nn::Sequential> up_;
  nn::Conv2d head_;
};

}  // namespace

std::unique_ptr<nn::Layer> make_unet(const ModelConfig& config) {
  if (config.input.rank() != 3) {
    fail("unet needs images [channels, height, width], but a sample is {}", config.input);
  }
  if (config.width < 1 || config.width > kWidestUnet) {
    fail("unet's width must be from 1 to {}, not {}", kWidestUnet, config.width);
  }
  return std::make_unique<Unet>(config);
}

}  // namespace impel
