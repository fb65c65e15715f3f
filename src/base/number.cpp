#include "base/number.h"

#include <fmt/core.h>

#include <cstring>

#include "base/half.h"

namespace impel {
namespace {

template <class T>
T load(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* data, int64_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

Number read_element(DType dtype, const std::byte* data, int64_t index) {
  switch (dtype) {
    case DType::Bool: return Number::from_whole(load<uint8_t>(data, index) == 0 ? 0 : 1);
    case DType::U8: return Number::from_whole(load<uint8_t>(data, index));
    case DType::I8: return Number::from_whole(load<int8_t>(data, index));
    case DType::I32: return Number::from_whole(load<int32_t>(data, index));
    case DType::I64: return Number::from_whole(load<int64_t>(data, index));
    case DType::F16: return Number::from_real(widen_f16(load<uint16_t>(data, index)));
    case DType::BF16: return Number::from_real(widen_bf16(load<uint16_t>(data, index)));
    case DType::F32: break;
  }
  return Number::from_real(load<float>(data, index));
}

void write_element(DType dtype, std::byte* data, int64_t index, Number value) {
  const auto single = [&] { return static_cast<float>(value.real()); };
  switch (dtype) {
    case DType::Bool: return store(data, index, value.whole() != 0);
    case DType::U8:
    case DType::I8: return store(data, index, static_cast<uint8_t>(value.whole()));
    case DType::I32: return store(data, index, static_cast<int32_t>(value.whole()));
    case DType::I64: return store(data, index, value.whole());
    case DType::F16: return store(data, index, narrow_f16(single()));
    case DType::BF16: return store(data, index, narrow_bf16(single()));
    case DType::F32: return store(data, index, single());
  }
}

Number convert(Number value, DType from, DType to) {
  if (is_float(from) && to == DType::Bool) return Number::from_whole(value.real() == 0 ? 0 : 1);
  if (is_float(from) && !is_float(to)) value = Number::from_whole(saturate_to_whole(value.real()));
  if (!is_float(from) && is_float(to)) value = Number::from_real(static_cast<float>(value.whole()));
  int64_t element = 0;
  auto* bytes = reinterpret_cast<std::byte*>(&element);
  write_element(to, bytes, 0, value);
  return read_element(to, bytes, 0);
}

Number number_of(double value, DType dtype) {
  return convert(Number::from_real(value), DType::F32, dtype);
}

std::string to_string(Number value, DType dtype) {
  if (dtype == DType::Bool) return value.whole() == 0 ? "false" : "true";
  if (is_float(dtype)) return fmt::format("{}", static_cast<float>(value.real()));
  return std::to_string(value.whole());
}

}  // namespace impel
