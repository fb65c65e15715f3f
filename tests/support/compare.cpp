#include "support/compare.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>
#include "support/native_half.h"

namespace impel::test {
namespace {

template <class T>
T load(const std::byte* bytes, int64_t position) {
  T value;
  std::memcpy(&value, bytes + position * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

int64_t load_integer(DType dtype, const std::byte* bytes, int64_t position) {
  switch (dtype) {
    case DType::I64: return load<int64_t>(bytes, position);
    case DType::I32: return load<int32_t>(bytes, position);
    case DType::I8: return load<int8_t>(bytes, position);
    default: return load<uint8_t>(bytes, position);
  }
}

double load_real(DType dtype, const std::byte* bytes, int64_t position) {
  switch (dtype) {
    case DType::F32: return load<float>(bytes, position);
    case DType::F16: return static_cast<double>(load<NativeHalf>(bytes, position));
    case DType::BF16: return std::bit_cast<float>(uint32_t{load<uint16_t>(bytes, position)} << 16);
    default: return static_cast<double>(load_integer(dtype, bytes, position));
  }
}

std::string element_text(const Tensor& x, int64_t position) {
  const std::byte* bytes = x.bytes().data();
  return is_float(x.dtype()) ? fmt::format("{:.9g}", load_real(x.dtype(), bytes, position))
                             : std::to_string(load_integer(x.dtype(), bytes, position));
}

std::string position_text(const Shape& shape, int64_t position) {
  Dims index(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return to_string(Shape(index));
}

/// How many times its allowance the error is.
double excess_of(double got, double want, const Tolerance& tolerance, double floor) {
  if (std::isnan(got) && std::isnan(want)) return 0;
  if (got == want) {
    return tolerance.signed_zeros && std::signbit(got) != std::signbit(want) ? HUGE_VAL : 0;
  }
  if (!std::isfinite(got) || !std::isfinite(want)) return HUGE_VAL;
  return std::abs(got - want) / (tolerance.relative * std::abs(want) + floor);
}

}  // namespace

Tolerance last_places(DType dtype) {
  if (dtype == DType::BF16) return {.relative = 0x1p-7, .absolute = 0x1p-126};
  if (dtype == DType::F16) return {.relative = 0x1p-10, .absolute = 0x1p-24};
  return {.relative = 0x1p-20, .absolute = 0x1p-126};
}

Tolerance pointwise(DType dtype) {
  const double unit = last_places(dtype).relative;
  return {.relative = 2 * unit, .absolute = unit};
}

Tolerance summed(DType dtype) {
  if (dtype == DType::F32) return {.relative = 1e-5, .of_typical = 1e-5, .absolute = 0x1p-126};
  const Tolerance unit = last_places(dtype);
  return {2 * unit.relative, 2 * unit.relative, 2 * unit.absolute};
}

std::vector<double> values_of(const Tensor& x) {
  const std::byte* bytes = x.bytes().data();
  const DType dtype = x.dtype();
  std::vector<double> values(x.elements());
  int64_t position = 0;
  for (double& value : values) value = load_real(dtype, bytes, position++);
  return values;
}

double typical_size(const Tensor& x) {
  const std::byte* bytes = x.bytes().data();
  const DType dtype = x.dtype();
  double squares = 0;
  double count = 0;
  for (int64_t i = 0, end = x.elements(); i < end; ++i) {
    const double value = load_real(dtype, bytes, i);
    if (!std::isfinite(value)) continue;
    squares += value * value;
    ++count;
  }
  return count == 0 ? 0 : std::sqrt(squares / count);
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() &&
         (a.elements() == 0 ||
          std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0);
}

testing::AssertionResult all_close(const Tensor& got, const Tensor& want,
                                   const Tolerance& tolerance) {
  if (got.type() != want.type()) {
    return testing::AssertionFailure()
           << "got " << to_string(got.type()) << ", not " << to_string(want.type());
  }
  if (same_bits(got, want)) return testing::AssertionSuccess();

  const DType dtype = want.dtype();
  const bool floats = is_float(dtype);
  const std::byte* a = got.bytes().data();
  const std::byte* b = want.bytes().data();
  const double floor = tolerance.absolute + tolerance.of_typical * typical_size(want);
  int64_t wrong = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  for (int64_t i = 0, end = want.elements(); i < end; ++i) {
    double excess = 0;
    if (floats) {
      excess = excess_of(load_real(dtype, a, i), load_real(dtype, b, i), tolerance, floor);
    } else if (load_integer(dtype, a, i) != load_integer(dtype, b, i)) {
      excess = HUGE_VAL;
    }
    wrong += excess > 1 ? 1 : 0;
    if (excess > worst_excess) {
      worst_excess = excess;
      worst = i;
    }
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format(
             "{} of {} are off; the worst, at {}, is {} for {} ({:.3g} times the tolerance)", wrong,
             to_string(want.type()), position_text(want.shape(), worst), element_text(got, worst),
             element_text(want, worst), worst_excess);
}

testing::AssertionResult all_close(const Tensors& got, const Tensors& want,
                                   const Tolerance& tolerance) {
  if (got.size() != want.size()) {
    return testing::AssertionFailure() << "got " << got.size() << " tensors, not " << want.size();
  }
  for (size_t i = 0; i < want.size(); ++i) {
    if (auto result = all_close(got[i], want[i], tolerance); !result) {
      return result << " in tensor " << i;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace impel::test
