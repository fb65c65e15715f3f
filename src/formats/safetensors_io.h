// Safetensors on files that the caller has opened, so that it can check or commit them itself.
#pragma once
#include <memory>

#include "base/files.h"
#include "impel/safetensors.h"

namespace impel {

/// The tensors keep `file` alive.
[[nodiscard]] TensorFile read_safetensors(const std::shared_ptr<const MappedFile>& file);

void write_safetensors(AtomicFile& file, const TensorFile& contents);

}  // namespace impel
