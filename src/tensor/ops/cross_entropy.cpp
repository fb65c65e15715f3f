#include "impel/functional.h"
#include "tensor/ops/arguments.h"

namespace impel {

using namespace detail;

namespace {

// Each row's loss under integer labels, before smoothing.
Tensor label_losses(const ir::Value& logits, const Tensor& labels, int64_t ignore) {
  const int64_t rows = labels.elements();
  const ir::Value losses =
      ir::make(ir::Op::CrossEntropy,
               {ir::reshape(logits, {rows, logits.shape()[-1]}),
                ir::reshape(ir::cast(value_of(labels), DType::I64), {rows, 1})},
               ir::CrossEntropyAttrs{ignore});
  return reshape_like(wrap(losses), labels);
}

void check_arguments(const Tensor& logits, const Tensor& labels, double smoothing) {
  if (logits.rank() == 0 || logits.dim(-1) == 0) {
    fail("cross_entropy: the logits must be [..., classes], not {}", logits.shape());
  }
  const Shape rows = Dims(logits.shape().begin(), logits.shape().end() - 1);
  const bool fits = is_integer(labels.dtype())
                        ? labels.shape() == rows
                        : is_float(labels.dtype()) && labels.shape() == logits.shape();
  if (!fits) {
    fail("cross_entropy: logits {} need integer labels {} or probabilities {}, not {}",
         logits.shape(), rows, logits.shape(), labels.type());
  }
  if (!(smoothing >= 0 && smoothing <= 1)) {
    fail("cross_entropy: label smoothing must be from 0 to 1, not {}", smoothing);
  }
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  check_arguments(logits, labels, smoothing);
  const ir::Value scores = widened("cross_entropy", logits);
  const Tensor log_probabilities = log_softmax(wrap(scores));

  const bool hard = is_integer(labels.dtype());
  Tensor losses = hard ? label_losses(scores, labels, options.ignore)
                       : -sum(log_probabilities * cast(labels, DType::F32), -1);
  const Tensor counted = hard ? labels != options.ignore : ones(losses.shape(), DType::Bool);
  if (smoothing > 0) {
    losses = losses * (1 - smoothing) - where(counted, mean(log_probabilities, -1), 0) * smoothing;
  }
  if (options.reduction == Reduction::None) return losses;
  if (options.reduction == Reduction::Sum) return sum(losses);
  const Tensor count = maximum(sum(counted), 1);
  return sum(losses) / count;
}

}  // namespace impel
