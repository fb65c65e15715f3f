#pragma once
#include "backends/gpu/device.h"
#include "runtime/backend.h"

namespace impel::gpu {

/// What the emitted kernels can do, on a device of that name and size.
[[nodiscard]] ir::Target target_for(std::string name, int64_t memory_bytes);

/// Runs emitted kernels on `device`.
[[nodiscard]] std::unique_ptr<runtime::Backend> make_backend(Device& device);

}  // namespace impel::gpu
