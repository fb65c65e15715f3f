// The resume state of a checkpoint: a file for each rank, and a manifest whose renaming commits
// them all at once. Each function takes the checkpoint's own folder.
#pragma once
#include "base/files.h"
#include "impel/checkpoint.h"

namespace impel::resume {

[[nodiscard]] Path folder_of(const Path& folder);

/// Whether there is a state, whole or damaged.
[[nodiscard]] bool exists(const Path& folder);

/// Removes the files that were never committed, and gives the last generation.
[[nodiscard]] int64_t tidy(const Path& folder);

/// Every rank calls it with its own part. Rank 0's `generation` is the last, and becomes this one.
void commit(const Path& folder, const TensorFile& part, const ProcessGroup& group,
            int64_t& generation);

void discard(const Path& folder);

}  // namespace impel::resume
