#pragma once
#include "base/function_ref.h"
#include "compiler/plan.h"

namespace impel::reference {

/// A dense row-major array in f64 or i64.
struct Array {
  Array(DType array_dtype, Shape array_shape)
      : dtype(array_dtype), shape(std::move(array_shape)), elements(shape.elements()) {}

  [[nodiscard]] const Number& operator[](const Dims& index) const { return elements[flat(index)]; }
  Number& operator[](const Dims& index) { return elements[flat(index)]; }

  [[nodiscard]] double real(const Dims& index) const { return (*this)[index].real(); }
  void set(const Dims& index, double value) { (*this)[index] = Number::from_real(value); }
  void add(const Dims& index, double value) { set(index, real(index) + value); }

  [[nodiscard]] size_t flat(const Dims& index) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      position = position * shape.dims()[axis] + index[axis];
    }
    return position;
  }

  DType dtype;
  Shape shape;
  std::vector<Number> elements;
};

using Arrays = std::vector<Array>;

/// Visits every index of `shape` in row-major order.
inline void for_each_index(const Shape& shape, FunctionRef<void(const Dims&)> visit) {
  Dims index(shape.rank(), 0);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape.dims()[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

/// `index` with `position` on `axis`.
inline Dims moved(Dims index, int axis, int64_t position) {
  index[axis] = position;
  return index;
}

}  // namespace impel::reference
