#pragma once
#include <deque>
#include <map>

#include "impel/confusion.h"
#include "impel/tensor.h"

namespace impel {

/// Adds batches up to a `Confusion`, and keeps none of them for long.
class ConfusionCounter {
 public:
  /// For a function that is being compiled: what `add` needs of `scores` [..., classes] and their
  /// `labels` [...]. It is the matrix or the pairs themselves, whichever is smaller.
  [[nodiscard]] static Tensor summarize(const Tensor& scores, const Tensor& labels);

  void add(Tensor summary);
  /// All that has been added, as one summary or none.
  [[nodiscard]] Tensors summaries();
  /// Throws `Error` if a label is neither a class nor -100.
  [[nodiscard]] Confusion finish();

 private:
  void read_oldest();

  std::deque<Tensor> unread_;
  int64_t classes_ = 0;
  std::map<int64_t, int64_t> counts_;  // By place in the matrix.
};

}  // namespace impel
