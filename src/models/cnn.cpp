#include "base/fail.h"
#include "base/format.h"
#include "impel/nn/layers.h"
#include "models/families.h"

namespace impel {
namespace {

// Two poolings each halve the image.
constexpr int64_t kShrink = 4;

class Cnn : public nn::Layer {
 public:
  explicit Cnn(const ModelConfig& config)
      : conv1_(config.input[0], 32, 3, {.padding = 1}),
        conv2_(32, 64, 3, {.padding = 1}),
        fc1_(64 * (config.input[1] / kShrink) * (config.input[2] / kShrink), 128),
        fc2_(128, config.classes) {}

  void visit(nn::Visitor& visitor) override {
    visitor.child("conv1", conv1_);
    visitor.child("conv2", conv2_);
    visitor.child("fc1", fc1_);
    visitor.child("fc2", fc2_);
  }

  [[nodiscard]] Tensor forward(const Tensor& images) const override {
    Tensor x = max_pool(relu(conv1_(images)), 2);
    x = max_pool(relu(conv2_(x)), 2);
    return fc2_(relu(fc1_(flatten(x, 1))));
  }

 private:
  nn::Conv2d conv1_;
  nn::Conv2d conv2_;
  nn::Linear fc1_;
  nn::Linear fc2_;
};

}  // namespace

std::unique_ptr<nn::Layer> make_cnn(const ModelConfig& config) {
  const Shape& input = config.input;
  if (input.rank() != 3 || input[1] < kShrink || input[2] < kShrink) {
    fail("cnn needs images of at least {0}x{0} pixels, but a sample is {1}. Use mlp.", kShrink,
         input);
  }
  return std::make_unique<Cnn>(config);
}

}  // namespace impel
