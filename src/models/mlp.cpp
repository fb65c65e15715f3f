#include "impel/nn/layers.h"
#include "models/families.h"

namespace impel {
namespace {

class Mlp : public nn::Layer {
 public:
  explicit Mlp(const ModelConfig& config)
      : fc1_(config.input.elements(), 256), fc2_(256, 128), fc3_(128, config.classes) {}

  void visit(nn::Visitor& visitor) override {
    visitor.child("fc1", fc1_);
    visitor.child("fc2", fc2_);
    visitor.child("fc3", fc3_);
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    return fc3_(relu(fc2_(relu(fc1_(flatten(x, 1))))));
  }

 private:
  nn::Linear fc1_;
  nn::Linear fc2_;
  nn::Linear fc3_;
};

}  // namespace

std::unique_ptr<nn::Layer> make_mlp(const ModelConfig& config) {
  return std::make_unique<Mlp>(config);
}

}  // namespace impel
