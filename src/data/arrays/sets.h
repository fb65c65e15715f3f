// What the commands ask of data sets of arrays, beyond the public header.
#pragma once
#include "impel/arrays.h"

namespace impel {

/// What messages call arrays that have no file.
inline constexpr const char* kArraysInMemory = "the arrays";

/// Whether `path` is named as an .npy or .npz file, or is a folder that has one directly in it.
[[nodiscard]] bool holds_arrays(const std::filesystem::path& path);

/// Whether `data` is just as a reader of arrays gave it, and its inputs are stored as uint16.
[[nodiscard]] bool has_16_bit_inputs(const Dataset& data);

}  // namespace impel
