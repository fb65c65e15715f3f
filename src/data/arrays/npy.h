#pragma once
#include <memory>
#include <span>
#include <string>

#include "base/files.h"
#include "impel/tensor.h"

namespace impel {

struct NpyType;

/// Some of an array's elements, in the row-major order of `sizes`. All is counted in elements.
struct NpyView {
  int64_t start = 0;
  Dims sizes;
  Dims strides;
};

/// The bytes of one .npy file, with its header checked, or a tensor seen as such.
class NpyArray {
 public:
  /// `source` begins each message, and `owner` keeps `bytes` alive.
  NpyArray(std::string source, std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  NpyArray(std::string source, const Tensor& tensor);

  [[nodiscard]] static NpyArray map(const Path& path);

  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The nearest that tensors have to the stored type.
  [[nodiscard]] DType dtype() const;

  [[nodiscard]] bool is_uint16() const;

  [[nodiscard]] NpyView whole() const;
  /// The elements at `index` of the first axis.
  [[nodiscard]] NpyView row(int64_t index) const;

  /// Writes the elements of `view` as `dtype()`.
  void copy(const NpyView& view, std::byte* out) const;
  [[nodiscard]] std::vector<double> values(const NpyView& view) const;

  [[nodiscard]] Tensor to_tensor() const;

 private:
  template <class Visit>
  void for_each_line(const NpyView& view, const Visit& visit) const;

  std::string source_;
  std::shared_ptr<const void> owner_;
  const std::byte* data_;
  const NpyType* type_;
  Shape shape_;
  bool big_endian_;
  bool fortran_order_;
};

}  // namespace impel
