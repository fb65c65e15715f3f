// The named arrays of KServe's protocol, which may also hold f64 and strings.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "impel/tensor.h"

namespace impel::serve {

inline constexpr const char* kStrings = "BYTES";

/// "FP32", "UINT8" and so on.
[[nodiscard]] std::string datatype_of(DType dtype);

struct Port {
  std::string name;
  std::string datatype;
  Dims shape;  ///< With -1 for a size that is left open.
  bool is_optional = false;
};

struct Array {
  [[nodiscard]] static Array of(std::string name, const Tensor& tensor);
  [[nodiscard]] static Array of(std::string name, std::vector<std::string> strings);

  // These two throw `Error` unless the data has the array's datatype and as many elements as its
  // shape.
  void read_json(const nlohmann::json& data);
  void read_binary(std::string_view data);
  /// Flat, in row-major order.
  [[nodiscard]] nlohmann::json to_json() const;
  [[nodiscard]] std::string to_binary() const;

  /// f64 is narrowed. Throws `Error` for strings.
  [[nodiscard]] Tensor to_tensor() const;
  /// Throws `Error` for numbers.
  [[nodiscard]] const std::vector<std::string>& texts() const;

  std::string name;
  std::string datatype;
  Shape shape;
  std::string bytes;  ///< Of numbers.
  std::vector<std::string> strings;
  bool came_as_json = false;  ///< Which cannot hold a file's bytes, so those are then in base64.
};

using Arrays = std::vector<Array>;

/// Null if there is none.
[[nodiscard]] const Array* find_array(const Arrays& arrays, std::string_view name);

}  // namespace impel::serve
