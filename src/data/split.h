#pragma once
#include <span>
#include <vector>

#include "impel/dataset.h"

namespace impel {

/// The numbers of the samples in each part, in rising order.
struct SplitSamples {
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
};

/// As `hold_out`, for samples of these `classes`, which take the place of `options.stratify_by`.
[[nodiscard]] SplitSamples hold_out_samples(std::span<const int64_t> classes,
                                            const HoldOutOptions& options);

}  // namespace impel
