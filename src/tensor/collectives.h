#pragma once
#include "impel/tensor.h"
#include "ir/attributes.h"

namespace impel::detail {

/// One exchange of all of `inputs`.
[[nodiscard]] Tensors collective(const ir::CollectiveAttrs& attrs, const Tensors& inputs);

/// Of an f32 tensor over some axes, which they keep with a size of 1. The count is a scalar.
struct Moments {
  Tensor mean;
  Tensor variance;
  Tensor count;
};

[[nodiscard]] Moments moments_of(const Tensor& x, const Axes& axes);

/// Ranks whose samples count as one batch.
struct Sharing {
  std::shared_ptr<ir::Ranks> ranks;
  Tensor counts;  ///< An f32 scalar: 0 if this rank's samples only stand in for none, and else 1.

  /// Each of these is one exchange.
  [[nodiscard]] Moments moments_of(const Tensor& x, const Axes& axes) const;
  [[nodiscard]] Tensors totals_of(const Tensors& own) const;
};

/// Until the end of the scope, this thread's batch norm takes its statistics over all of `ranks`.
class SharedStatistics {
 public:
  SharedStatistics(std::shared_ptr<ir::Ranks> ranks, Tensor counts);
  ~SharedStatistics();
  SharedStatistics(const SharedStatistics&) = delete;
  SharedStatistics& operator=(const SharedStatistics&) = delete;

  /// This thread's, or null.
  [[nodiscard]] static const SharedStatistics* active();

  Sharing sharing;

 private:
  const SharedStatistics* outer_;
};

}  // namespace impel::detail
