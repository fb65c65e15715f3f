#include "impel/nn/losses.h"

#include "base/fail.h"
#include "base/format.h"
#include "impel/functional.h"

namespace impel::nn {
namespace {

Loss count_all(const Tensor& each) { return {sum(each), full({}, each.elements(), DType::I64)}; }

Loss elementwise_loss(std::string_view name, const Tensor& output, const Tensor& target,
                      Tensor (*each)(const Tensor&, const Tensor&)) {
  if (output.shape() != target.shape()) {
    fail("{}: the output is {} but the target is {}.{}", name, output.shape(), target.shape(),
         output.elements() == target.elements() ? " Reshape one to match the other." : "");
  }
  return count_all(each(cast(output, DType::F32), cast(target, DType::F32)));
}

}  // namespace

Tensor Loss::mean() const { return sum / cast(maximum(count, 1), DType::F32); }

Loss CrossEntropyLoss::operator()(const Tensor& logits, const Tensor& labels) const {
  const Tensor each = cross_entropy(
      logits, labels,
      {.reduction = Reduction::None, .ignore = ignore, .label_smoothing = label_smoothing});
  if (is_float(labels.dtype())) return count_all(each);
  // As bytes, -100 would be 156, which is a real class.
  return {sum(each), sum(cast(labels, DType::I64) != ignore)};
}

Loss cross_entropy_loss(const Tensor& logits, const Tensor& labels) {
  return CrossEntropyLoss{}(logits, labels);
}

Loss binary_cross_entropy_loss(const Tensor& logits, const Tensor& targets) {
  // Shorter forms subtract, and so lose the small loss of a confident, right answer.
  return elementwise_loss(
      "binary_cross_entropy_loss", logits, targets,
      [](const Tensor& x, const Tensor& y) { return y * softplus(-x) + (1 - y) * softplus(x); });
}

Loss mse_loss(const Tensor& output, const Tensor& target) {
  return elementwise_loss("mse_loss", output, target,
                          [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Loss l1_loss(const Tensor& output, const Tensor& target) {
  return elementwise_loss("l1_loss", output, target,
                          [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

}  // namespace impel::nn
