// Which of a folder's tables or texts a job reads.
#pragma once
#include "base/files.h"
#include "impel/commands/train.h"

namespace impel {

struct TrainingFiles {
  Path train;
  Path validation;  ///< Empty if a part of `train` is to be held out.
};
[[nodiscard]] TrainingFiles files_to_train_on(const TrainJob& job);

/// Of a folder, its validation, test or training file, whichever comes first. Else `path` itself.
[[nodiscard]] Path data_to_score(const Path& path);

}  // namespace impel
