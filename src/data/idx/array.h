#pragma once
#include <memory>
#include <span>
#include <string>

#include "base/files.h"
#include "impel/shape.h"

namespace impel {

/// The array in one IDX file, checked from end to end. A plain file is mapped.
struct IdxArray {
  std::string source;  ///< The file's path.
  Shape shape;         ///< One to four axes, none empty.
  int64_t width = 0;   ///< Bytes in an element.
  bool is_u8 = false;
  double (*decode)(const std::byte* element) = nullptr;
  std::span<const std::byte> data;
  std::shared_ptr<const void> owner;

  [[nodiscard]] double at(int64_t index) const { return decode(&data[index * width]); }
};

[[nodiscard]] IdxArray read_idx_array(const Path& path);

}  // namespace impel
