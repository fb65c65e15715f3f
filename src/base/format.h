// Lets fmt print Impel's basic types.
#pragma once
#include <fmt/core.h>

#include <string>

#include "impel/shape.h"

namespace impel {

/// "1.5 GiB".
[[nodiscard]] std::string format_bytes(int64_t bytes);
/// "850 ns", "12.3 ms" or "4.2 min".
[[nodiscard]] std::string format_seconds(double seconds);
/// "120 GFLOP/s".
[[nodiscard]] std::string format_flops(double per_second);

/// "[3, -1]". fmt's own printing of ranges needs a heavy header.
[[nodiscard]] std::string format_list(const Dims& values);
[[nodiscard]] std::string format_list(const Axes& values);

/// "'a', 'b', 'c' and 4 more".
[[nodiscard]] std::string first_few(const std::vector<std::string>& names, size_t shown = 3);

[[nodiscard]] inline std::string to_string(DType dtype) { return std::string(name_of(dtype)); }

template <class T>
struct FormatAsString {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace impel

template <>
struct fmt::formatter<impel::DType> : impel::FormatAsString<impel::DType> {};
template <>
struct fmt::formatter<impel::Shape> : impel::FormatAsString<impel::Shape> {};
template <>
struct fmt::formatter<impel::TensorType> : impel::FormatAsString<impel::TensorType> {};
