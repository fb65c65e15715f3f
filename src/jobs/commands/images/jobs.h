// The jobs for models that take pictures or arrays.
#pragma once
#include "jobs/commands/course.h"
#include "jobs/commands/subject.h"

namespace impel {

// With a result for each picture.
[[nodiscard]] Course image_course(const TrainJob& job);
[[nodiscard]] Evaluation eval_images(const EvalJob& job);

// With one for each pixel.
[[nodiscard]] Course mask_course(const TrainJob& job);
[[nodiscard]] Evaluation eval_masks(const EvalJob& job);

/// Of either kind.
[[nodiscard]] Subject image_subject(const BenchJob& job);

}  // namespace impel
