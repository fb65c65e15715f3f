#pragma once
#include "impel/tensor.h"
#include "ir/attributes.h"

namespace impel::detail {

/// One exchange of all of `inputs`.
[[nodiscard]] Tensors collective(const ir::CollectiveAttrs& attrs, const Tensors& inputs);

/// Until the end of the scope, this thread's batch norm takes its statistics over all of `ranks`.
class SharedStatistics {
 public:
  /// `counts`, an f32 scalar, is 0 if this rank's samples only stand in for none, and else 1.
  SharedStatistics(std::shared_ptr<ir::Ranks> ranks, Tensor counts);
  ~SharedStatistics();
  SharedStatistics(const SharedStatistics&) = delete;
  SharedStatistics& operator=(const SharedStatistics&) = delete;

  /// This thread's, or null.
  [[nodiscard]] static const SharedStatistics* active();

  struct Normalized {
    Tensor y;
    Tensor mean;
    Tensor unbiased_variance;
  };

  /// Of an f32 `x`, over `axes`.
  [[nodiscard]] Normalized normalize(const Tensor& x, const Axes& axes, double epsilon) const;

 private:
  std::shared_ptr<ir::Ranks> ranks_;
  Tensor counts_;
  const SharedStatistics* outer_;
};

}  // namespace impel::detail
