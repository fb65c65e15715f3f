#pragma once
#include <filesystem>
#include <map>
#include <string>

#include "impel/tensor.h"

namespace impel {

/// What a safetensors file holds.
struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Checks the whole header and maps the data, which is read from disk only when it is used. While
/// the tensors live the file may be replaced or removed, but must not be changed in place.
///
/// Types that Impel lacks are converted: F64 to f32, I16 and U16 to i32, U32 to i64.
/// Throws `Error`, naming the file and the cause, if it is damaged or holds any other type.
[[nodiscard]] TensorFile load_safetensors(const std::filesystem::path& path);

/// Replaces `path` atomically and durably. Equal contents give equal bytes.
/// Throws `RunError` if the disk is full, and leaves the old file as it was.
void save_safetensors(const std::filesystem::path& path, const TensorFile& contents);

}  // namespace impel
