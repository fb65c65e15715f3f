// The jobs for an `mlp` on the columns of a table.
#pragma once
#include "jobs/commands/course.h"

namespace impel {

/// Whether `folder` holds a model that was trained on a table.
[[nodiscard]] bool holds_table_model(const std::filesystem::path& folder);

/// Whether the job is for such a folder, or is for a model of vectors and has a table or a
/// --target.
[[nodiscard]] bool trains_on_table(const TrainJob& job);

[[nodiscard]] Course table_course(const TrainJob& job);
[[nodiscard]] Evaluation eval_table(const EvalJob& job);

}  // namespace impel
