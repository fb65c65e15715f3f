#pragma once
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "impel/dtype.h"

namespace impel {

/// One number for each of some axes: sizes, strides or amounts of padding.
using Dims = std::vector<int64_t>;

/// Positions of axes. In the public API a negative one counts from the end.
using Axes = std::vector<int>;

/// The sizes of a tensor's axes. `Shape{}` is a scalar.
class Shape {
 public:
  Shape() = default;
  /// Throws `Error` if a size is negative or the element count is beyond any machine.
  Shape(Dims dims);
  Shape(std::initializer_list<int64_t> dims) : Shape(Dims(dims)) {}

  [[nodiscard]] int rank() const { return static_cast<int>(dims_.size()); }
  [[nodiscard]] int64_t elements() const { return elements_; }
  [[nodiscard]] const Dims& dims() const { return dims_; }

  /// The size of `axis`, which may be negative. Throws `Error` if there is no such axis.
  [[nodiscard]] int64_t operator[](int axis) const;
  [[nodiscard]] Shape with_dim(int axis, int64_t size) const;

  [[nodiscard]] auto begin() const { return dims_.begin(); }
  [[nodiscard]] auto end() const { return dims_.end(); }
  bool operator==(const Shape&) const = default;

 private:
  Dims dims_;
  int64_t elements_ = 1;
};

/// All that compilation needs to know of a tensor.
struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  [[nodiscard]] int64_t bytes() const { return shape.elements() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// "[32, 784]".
[[nodiscard]] std::string to_string(const Shape& shape);

/// "f32[32, 784]".
[[nodiscard]] std::string to_string(const TensorType& type);

}  // namespace impel
