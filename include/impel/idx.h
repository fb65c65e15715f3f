// Data sets in MNIST's IDX format, plain or gzipped. Link `impel::readers`.
//
// A sample is an image, [channels, height, width], or a vector, and then an i64 class label. Bytes
// stay u8; other element types become f32. A file that is missing, damaged or at odds with its
// partner is an `Error` that names it. docs/formats.md gives the names looked for, and the limits.
#pragma once
#include <filesystem>

#include "impel/dataset.h"

namespace impel {

[[nodiscard]] DatasetPtr load_idx(const std::filesystem::path& images,
                                  const std::filesystem::path& labels);

/// The set to evaluate on. For a folder that is its `t10k-*` or `test-*` files, or else its only
/// set. For an images file, it is that file and the labels beside it.
[[nodiscard]] DatasetPtr load_idx(const std::filesystem::path& path);

/// The sets to train on: a folder's `train-*` files, and its `t10k-*` or `test-*` files as
/// `validation`. That is null if there are none, or if `path` is an images file.
[[nodiscard]] Split load_idx_split(const std::filesystem::path& path);

}  // namespace impel
