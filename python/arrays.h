// Arrays, which come and go by DLPack.
#pragma once
#include <nanobind/ndarray.h>

#include "impel/arrays.h"

namespace impel::python {

namespace nb = nanobind;

/// As `_values.array` gives it: aligned, in row-major order, and of a type that tensors have.
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Arrays = std::map<std::string, Array>;

/// It shares the memory.
[[nodiscard]] Tensor to_tensor(const Array& array);
[[nodiscard]] NamedArrays to_tensors(const Arrays& arrays);

/// A copy, which may be written to. bf16 becomes float32.
[[nodiscard]] nb::object to_numpy(const Tensor& tensor);

}  // namespace impel::python
