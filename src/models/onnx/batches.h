// Exporters fix the size of the batch unless told not to, and build it into shapes throughout. So
// the graph is traced at that size, and each op of the trace is then made to work on several such
// batches at once, which lie one after another along the first axis of every value.
#pragma once
#include <unordered_map>

#include "base/arithmetic.h"
#include "impel/tensor.h"
#include "ir/node.h"

namespace impel::onnx {

class Batches {
 public:
  /// For `samples` in all, of which the graph takes `fixed` at a time.
  Batches(int64_t samples, int64_t fixed)
      : samples_(samples), fixed_(fixed), count_(ceil_div(samples, fixed)) {}

  [[nodiscard]] int64_t count() const { return count_; }

  /// A stand-in for any one of the batches in `all`.
  [[nodiscard]] Tensor one_of(const Tensor& all);
  /// What `one`, which was made from stand-ins, is for all the batches.
  [[nodiscard]] Tensor all_of(const Tensor& one);

  /// The same two for an input and an output of the graph, which have just the samples.
  [[nodiscard]] Tensor from_input(const Tensor& samples);
  [[nodiscard]] Tensor to_output(const Tensor& one);

 private:
  int64_t samples_;
  int64_t fixed_;
  int64_t count_;
  std::unordered_map<ir::Value, ir::Value> stacks_;
};

}  // namespace impel::onnx
