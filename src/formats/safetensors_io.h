// Safetensors on files that the caller has opened, so that it can check or commit them itself.
#pragma once
#include <functional>
#include <memory>

#include "base/files.h"
#include "impel/safetensors.h"

namespace impel {

/// The tensors keep `file` alive.
[[nodiscard]] TensorFile read_safetensors(const std::shared_ptr<const MappedFile>& file);

/// Gives the values of the tensor of that name, just before they are written.
using Fetch = std::function<Tensor(const std::string& name)>;

/// With `fetch`, `contents` gives only the types, and one tensor is in memory at a time.
void write_safetensors(AtomicFile& file, const TensorFile& contents, const Fetch& fetch = {});

}  // namespace impel
