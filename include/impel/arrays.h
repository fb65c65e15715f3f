// NumPy's .npy and .npz files, as tensors and as data sets. Link `impel::readers`.
//
// A file that is missing or damaged, or holds objects, strings or records, is an `Error` that names
// it. docs/arrays.md gives the types, the names looked for, and the limits.
#pragma once
#include <filesystem>
#include <map>
#include <string>

#include "impel/dataset.h"

namespace impel {

using NamedArrays = std::map<std::string, Tensor>;

/// The array in an .npy file, in row-major order. float64 becomes f32, int16 and uint16 become i32,
/// and uint32 and uint64 become i64. The file is mapped, so it must not change while in use.
[[nodiscard]] Tensor load_npy(const std::filesystem::path& path);

/// The arrays in an .npz file by name, each as `load_npy` gives it.
[[nodiscard]] NamedArrays load_npz(const std::filesystem::path& path);

/// Replaces `path` with an .npz file, or throws `Error` and leaves it. bf16 is written as float32.
void save_npz(const std::filesystem::path& path, const NamedArrays& arrays);

/// The sets to train on, from an .npz file or a folder of .npy and .npz files. `validation` is the
/// arrays named for validation, or else those named for testing, or else null.
///
/// A sample has two fields. The input is a vector or [channels, height, width]: u8 if it is stored
/// as bytes, and otherwise f32. The target is a class as i64 [], a row of numbers as f32 [k], or a
/// mask of classes as i64 [height, width]. A value that is not finite is an `Error` that names its
/// sample: here for a class or a row, and for an input or a mask when the sample is read.
[[nodiscard]] Split load_array_split(const std::filesystem::path& path);

/// The set to evaluate on: what `load_array_split` would validate on, or else the only set.
[[nodiscard]] DatasetPtr load_arrays(const std::filesystem::path& path);

/// The inputs of that set as the only field, so there need be no targets. `path` may also be one
/// .npy file, or hold one array of any name.
[[nodiscard]] DatasetPtr load_array_inputs(const std::filesystem::path& path);

// The same three, for arrays in memory that are named as those of an .npz file. None is copied.
[[nodiscard]] Split array_split(const NamedArrays& arrays);
[[nodiscard]] DatasetPtr array_samples(const NamedArrays& arrays);
[[nodiscard]] DatasetPtr array_inputs(const NamedArrays& arrays);

}  // namespace impel
