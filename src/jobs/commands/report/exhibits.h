// What a trained model makes of some validation samples, as plain data for its report.
#pragma once
#include "jobs/commands/course.h"

namespace impel {

struct Exhibits {
  int64_t samples = 0;            ///< How many were tried.
  std::vector<Exhibit> mistakes;  ///< The worst first.
  std::vector<Exhibit> masks;     ///< Each the picture, its true mask and the model's.
  std::vector<Exhibit> texts;
  std::vector<std::pair<double, double>> numbers;  ///< Each true value, and the model's.
};

[[nodiscard]] Exhibits gather_exhibits(const Course& course, const TrainPlan& plan,
                                       const Execution& execution);

/// Of one sample's planes, small enough for a page. With `classes`, one for each pixel, they are
/// tinted.
[[nodiscard]] std::string thumbnail(const Tensor& planes, std::span<const int64_t> classes = {});

}  // namespace impel
