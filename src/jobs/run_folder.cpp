#include "jobs/run_folder.h"

#include <tuple>

#include "base/fail.h"
#include "base/files.h"
#include "formats/json.h"
#include "jobs/journal.h"

namespace impel {
namespace {

// Empty folders do not count: a run killed in its first save leaves one, and so does a new disk.
// Nor does the journal of a run that never got that far.
void check_unused(const CheckpointOptions& options) {
  const std::string name = options.folder.string();
  if (!options.resume && holds_checkpoint(options.folder)) {
    fail("{}: already holds a run. Choose another folder, or pass --resume or --overwrite.", name);
  }
  for (const Path& entry : list_folder(options.folder)) {
    if (is_folder(entry) && list_folder(entry).empty()) continue;
    if (is_journal_file(entry)) continue;
    fail("{}: {}holds other files, such as {}. Choose another folder, or pass --overwrite.", name,
         options.resume ? "has no run to resume, and " : "", entry.filename().string());
  }
}

// A fault here would otherwise show only at the first save, and cost the steps before it.
SavedModel checked(SavedModel description) {
  std::ignore = parse_json_object(description.config, "the model's config");
  std::ignore = parse_json_object(description.preprocessing, "the model's preprocessing");
  std::ignore = write_json(description.labels, "the labels");
  return description;
}

}  // namespace

RunFolder::RunFolder(const CheckpointOptions& options, const ProcessGroup& group)
    : description_(checked(options.description)), writer_(options.folder, group) {
  if (options.resume) {
    if (const std::optional<TensorFile> file = load_resume_state(options.folder)) {
      saved_ = decode_run_state(*file, options.folder.string() + ": the resume state");
    }
  }
  if (!saved_ && !options.overwrite && group.rank() == 0) check_unused(options);
  group.barrier();
}

void RunFolder::save_model(nn::NamedTensors weights) {
  SavedModel model = description_;
  model.weights = std::move(weights);
  writer_.save_model(model);
}

}  // namespace impel
