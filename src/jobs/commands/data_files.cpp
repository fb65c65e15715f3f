#include "jobs/commands/data_files.h"

#include "data/text/corpus.h"

namespace impel {

TrainingFiles files_to_train_on(const TrainJob& job) {
  const Path own = data::find_part(job.data, data::Part::Train);
  const Path within = job.validation.empty() && !own.empty() ? job.data : job.validation;
  const Path validation = data::find_part(within, data::Part::Validation);
  return {own.empty() ? job.data : own, validation.empty() ? job.validation : validation};
}

Path data_to_score(const Path& path) {
  for (const data::Part part : {data::Part::Validation, data::Part::Test, data::Part::Train}) {
    if (Path found = data::find_part(path, part); !found.empty()) return found;
  }
  return path;
}

}  // namespace impel
