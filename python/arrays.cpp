#include "arrays.h"

#include <algorithm>
#include <array>

#include "impel/ops.h"

namespace impel::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype type_of(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

struct SharedType {
  DType own;
  nb::dlpack::dtype theirs;
};

constexpr auto kSharedTypes = std::to_array<SharedType>({{DType::Bool, type_of(Code::Bool, 8)},
                                                         {DType::U8, type_of(Code::UInt, 8)},
                                                         {DType::I8, type_of(Code::Int, 8)},
                                                         {DType::I32, type_of(Code::Int, 32)},
                                                         {DType::I64, type_of(Code::Int, 64)},
                                                         {DType::F16, type_of(Code::Float, 16)},
                                                         {DType::F32, type_of(Code::Float, 32)}});

}  // namespace

Tensor to_tensor(const Array& array) {
  const Shape shape(Dims(array.shape_ptr(), array.shape_ptr() + array.ndim()));
  const auto* const found = std::ranges::find(kSharedTypes, array.dtype(), &SharedType::theirs);
  if (found == kSharedTypes.end()) throw nb::type_error("an array is of a type that tensors lack");
  const TensorType type{found->own, shape};
  if (type.dtype == DType::Bool || shape.elements() == 0) {
    return Tensor::from_bytes(type, {static_cast<const std::byte*>(array.data()), array.nbytes()});
  }
  return Tensor::share(type, {std::make_shared<Array>(array), array.data()});
}

NamedArrays to_tensors(const Arrays& arrays) {
  NamedArrays tensors;
  for (const auto& [name, array] : arrays) tensors[name] = to_tensor(array);
  return tensors;
}

nb::object to_numpy(const Tensor& tensor) {
  const Tensor plain = tensor.dtype() == DType::BF16 ? cast(tensor, DType::F32) : tensor;
  const std::vector<size_t> shape(plain.shape().begin(), plain.shape().end());
  const nb::dlpack::dtype dtype =
      std::ranges::find(kSharedTypes, plain.dtype(), &SharedType::own)->theirs;
  return nb::ndarray<nb::numpy, nb::ro>(plain.bytes().data(), shape.size(), shape.data(), {},
                                        nullptr, dtype)
      .cast(nb::rv_policy::copy);
}

}  // namespace impel::python
