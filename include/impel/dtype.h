#pragma once
#include <concepts>
#include <cstdint>
#include <string_view>

namespace impel {

/// The type of a tensor's elements. `Bool` takes one byte.
enum class DType : uint8_t { Bool, U8, I8, I32, I64, F16, BF16, F32 };

/// "bool", "u8", "i8", "i32", "i64", "f16", "bf16" or "f32".
[[nodiscard]] std::string_view name_of(DType dtype);

/// Bytes in one element.
[[nodiscard]] int64_t size_of(DType dtype);

[[nodiscard]] bool is_float(DType dtype);

/// True for the signed and unsigned integers, and not for `Bool`.
[[nodiscard]] bool is_integer(DType dtype);

/// The type in which `a` and `b` are combined, by PyTorch's rules.
[[nodiscard]] DType promote(DType a, DType b);

/// The C++ types that tensors are made from and read into.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, uint8_t> || std::same_as<T, int8_t> ||
                  std::same_as<T, int32_t> || std::same_as<T, int64_t> || std::same_as<T, float>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, bool>      ? DType::Bool
                                  : std::same_as<T, uint8_t> ? DType::U8
                                  : std::same_as<T, int8_t>  ? DType::I8
                                  : std::same_as<T, int32_t> ? DType::I32
                                  : std::same_as<T, int64_t> ? DType::I64
                                                             : DType::F32;

}  // namespace impel
