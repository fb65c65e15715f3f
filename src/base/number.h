#pragma once
#include <bit>
#include <cstddef>
#include <limits>
#include <string>

#include "impel/dtype.h"

namespace impel {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// One element of any type, at full width. Its `DType` is kept elsewhere and tells which reading
/// applies: `real` for floats, `whole` for the rest. Equality is of bits, so NaN equals NaN.
class Number {
 public:
  /// Zero, under either reading.
  Number() = default;
  static Number from_real(double value) { return Number(std::bit_cast<int64_t>(value)); }
  static Number from_whole(int64_t value) { return Number(value); }

  [[nodiscard]] double real() const { return std::bit_cast<double>(bits_); }
  [[nodiscard]] int64_t whole() const { return bits_; }
  bool operator==(const Number&) const = default;

 private:
  explicit Number(int64_t bits) : bits_(bits) {}

  int64_t bits_ = 0;
};

/// Truncates. Unlike a C++ cast it is defined everywhere: NaN gives 0, and the rest saturate.
template <class Real>
int64_t saturate_to_whole(Real value) {
  if (value >= Real{0x1p63}) return std::numeric_limits<int64_t>::max();
  if (value > Real{-0x1p63}) return static_cast<int64_t>(value);
  return value < 0 ? std::numeric_limits<int64_t>::min() : 0;
}

/// What a cast from `from` to `to` makes of `value`, rounded or wrapped to fit.
[[nodiscard]] Number convert(Number value, DType from, DType to);

/// `value` as an element of `dtype`.
[[nodiscard]] Number number_of(double value, DType dtype);

[[nodiscard]] Number read_element(DType dtype, const std::byte* data, int64_t index);
void write_element(DType dtype, std::byte* data, int64_t index, Number value);

[[nodiscard]] std::string to_string(Number value, DType dtype);

}  // namespace impel
