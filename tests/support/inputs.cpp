#include "support/inputs.h"

#include <bit>
#include <cstring>

#include "base/random_bits.h"
#include "support/native_half.h"

namespace impel::test {
namespace {

int64_t integer_at(const Input& input, size_t position, uint64_t bits) {
  if (input.fill == Input::Fill::Real) return static_cast<int64_t>(bits);
  if (input.fill == Input::Fill::Special)
    return kSpecialIntegers[position % kSpecialIntegers.size()];
  const auto count = static_cast<uint64_t>(input.high - input.low);
  return static_cast<int64_t>(input.low) + static_cast<int64_t>((bits >> 32) % count);
}

float float_at(const Input& input, size_t position, uint64_t bits) {
  if (input.rarity != 0 && (bits & 0xffffff) % input.rarity == 0)
    return static_cast<float>(input.rare);
  if (input.fill == Input::Fill::Special) return kSpecialFloats[position % kSpecialFloats.size()];
  if (input.fill == Input::Fill::Whole)
    return static_cast<float>(integer_at(input, position, bits));
  const double unit = static_cast<double>(bits >> 40) * 0x1p-24;
  return static_cast<float>(input.low + (input.high - input.low) * unit);
}

/// One element's bytes, in the low end of the result.
uint64_t element_at(const Input& input, DType dtype, size_t position, uint64_t bits) {
  switch (dtype) {
    case DType::F32: return std::bit_cast<uint32_t>(float_at(input, position, bits));
    case DType::BF16: return std::bit_cast<uint32_t>(float_at(input, position, bits)) >> 16;
    case DType::F16:
      return std::bit_cast<uint16_t>(static_cast<NativeHalf>(float_at(input, position, bits)));
    case DType::Bool: return static_cast<uint64_t>(integer_at(input, position, bits)) & 1;
    default: return static_cast<uint64_t>(integer_at(input, position, bits));
  }
}

}  // namespace

Input real(const Shape& shape, double low, double high) {
  return {shape, Input::Fill::Real, low, high};
}

Input positive(const Shape& shape) { return real(shape, 0.25, 2.25); }

Input whole(const Shape& shape, double low, double high) {
  return {shape, Input::Fill::Whole, low, high};
}

Input indices(const Shape& shape, double low, double high) {
  return whole(shape, low, high).as(DType::I64);
}

Input mask(const Shape& shape) { return whole(shape, 0, 2).as(DType::Bool); }

Input special(const Shape& shape) { return {shape, Input::Fill::Special}; }

Tensor make(const Input& input, uint64_t seed, DType under_test) {
  const TensorType type{input.dtype.value_or(under_test), input.shape};
  const auto size = static_cast<size_t>(size_of(type.dtype));
  const auto count = static_cast<size_t>(input.shape.elements());
  std::vector<std::byte> bytes(count * size);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t element = element_at(input, type.dtype, i, random_bits(seed, i));
    std::memcpy(&bytes[i * size], &element, size);
  }
  return Tensor::from_bytes(type, bytes);
}

Tensors make_all(const std::vector<Input>& inputs, DType under_test) {
  Tensors tensors;
  for (const Input& input : inputs) tensors.push_back(make(input, tensors.size(), under_test));
  return tensors;
}

}  // namespace impel::test
