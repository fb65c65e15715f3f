#include "jobs/commands/serve/arrays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/fail.h"
#include "base/format.h"
#include "base/half.h"
#include "formats/json.h"

namespace impel::serve {
namespace {

template <class T>
T load_as(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void append_as(T value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// With only the digits that a float has.
Json shortest(float value) {
  const std::string text = fmt::format("{}", value);
  double wide = value;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

struct Datatype {
  std::string_view name;
  DType held_as;
  size_t size;
  bool (*append)(const Json& value, std::string& bytes);  // False if it is no such value.
  Json (*load)(const char* from);
};

template <class T>
constexpr Datatype whole_type(std::string_view name) {
  return {name, dtype_of<T>, sizeof(T),
          [](const Json& value, std::string& bytes) {
            const bool fits =
                value.is_number_unsigned()
                    ? std::in_range<T>(value.get<uint64_t>())
                    : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
            if (fits) append_as(value.get<T>(), bytes);
            return fits;
          },
          [](const char* from) { return Json(load_as<T>(from)); }};
}

template <class T, auto kNarrow, auto kWiden>
constexpr Datatype real_type(std::string_view name, DType held_as) {
  return {name, held_as, sizeof(T),
          [](const Json& value, std::string& bytes) {
            if (value.is_number()) append_as<T>(kNarrow(value.get<double>()), bytes);
            return value.is_number();
          },
          [](const char* from) {
            const auto value = kWiden(load_as<T>(from));
            return sizeof(T) == sizeof(double) ? Json(value) : shortest(value);
          }};
}

template <class T>
T unchanged(T value) {
  return value;
}

constexpr Datatype kDatatypes[] = {
    {"BOOL", DType::Bool, 1,
     [](const Json& value, std::string& bytes) {
       if (value.is_boolean()) append_as(value.get<bool>(), bytes);
       return value.is_boolean();
     },
     [](const char* from) { return Json(*from != 0); }},
    whole_type<uint8_t>("UINT8"),
    whole_type<int8_t>("INT8"),
    whole_type<int32_t>("INT32"),
    whole_type<int64_t>("INT64"),
    real_type<uint16_t, narrow_f16, widen_f16>("FP16", DType::F16),
    real_type<uint16_t, narrow_bf16, widen_bf16>("BF16", DType::BF16),
    real_type<float, unchanged<float>, unchanged<float>>("FP32", DType::F32),
    real_type<double, unchanged<double>, unchanged<double>>("FP64", DType::F32)};

const Datatype& datatype_in(const Array& array) {
  const auto* const found = std::ranges::find(kDatatypes, array.datatype, &Datatype::name);
  if (found != std::end(kDatatypes)) return *found;
  if (array.datatype == kStrings)
    fail("the input {} must hold numbers, not BYTES", excerpt(array.name));
  fail(
      "the input {} has the datatype {}. Use BOOL, UINT8, INT8, INT32, INT64, FP16, BF16, FP32, "
      "FP64 or BYTES.",
      excerpt(array.name), excerpt(array.datatype));
}

void append_elements(const Json& data, const Datatype* numbers, Array& array) {
  if (data.is_array()) {
    for (const Json& element : data) append_elements(element, numbers, array);
  } else if (numbers == nullptr && data.is_string()) {
    array.strings.push_back(data);
  } else if (numbers == nullptr || !numbers->append(data, array.bytes)) {
    fail("the input {} has the element {}, which is not {}", excerpt(array.name), excerpt(data),
         array.datatype);
  }
}

void check_count(const Array& array) {
  const double count =
      array.datatype == kStrings
          ? static_cast<double>(array.strings.size())
          : static_cast<double>(array.bytes.size()) / static_cast<double>(datatype_in(array).size);
  if (count == static_cast<double>(array.shape.elements())) return;
  fail("the input {} has {} elements, but its shape {} has {}", excerpt(array.name), count,
       array.shape, array.shape.elements());
}

}  // namespace

std::string datatype_of(DType dtype) {
  return std::string(std::ranges::find(kDatatypes, dtype, &Datatype::held_as)->name);
}

Array Array::of(std::string name, const Tensor& tensor) {
  const std::span bytes = tensor.bytes();
  return {std::move(name), datatype_of(tensor.dtype()), tensor.shape(),
          std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size())};
}

Array Array::of(std::string name, std::vector<std::string> strings) {
  const Shape shape{std::ssize(strings)};
  return {std::move(name), kStrings, shape, "", std::move(strings)};
}

void Array::read_json(const Json& data) {
  came_as_json = true;
  append_elements(data, datatype == kStrings ? nullptr : &datatype_in(*this), *this);
  check_count(*this);
}

// Each string follows its length.
void Array::read_binary(std::string_view data) {
  if (datatype != kStrings) bytes = std::exchange(data, {});
  while (!data.empty()) {
    constexpr size_t kHead = sizeof(uint32_t);
    std::array<char, kHead> head{};
    data.copy(head.data(), kHead);
    const size_t length = std::bit_cast<uint32_t>(head);
    if (kHead + length > data.size()) fail("the input {} ends within a string", excerpt(name));
    strings.emplace_back(data.substr(kHead, length));
    data.remove_prefix(kHead + strings.back().size());
  }
  check_count(*this);
}

Json Array::to_json() const {
  if (datatype == kStrings) return strings;
  const Datatype& type = datatype_in(*this);
  Json data = Json::array();
  for (size_t at = 0; at < bytes.size(); at += type.size) data.push_back(type.load(&bytes[at]));
  return data;
}

std::string Array::to_binary() const {
  std::string data = bytes;
  for (const std::string& each : strings) {
    append_as(static_cast<uint32_t>(each.size()), data);
    data += each;
  }
  return data;
}

Tensor Array::to_tensor() const {
  const Datatype& type = datatype_in(*this);
  if (type.name != "FP64")
    return Tensor::from_bytes({type.held_as, shape}, std::as_bytes(std::span(bytes)));
  std::vector<float> values;
  for (size_t at = 0; at < bytes.size(); at += type.size)
    values.push_back(load_as<double>(&bytes[at]));
  return {values, shape};
}

const std::vector<std::string>& Array::texts() const {
  if (datatype != kStrings) fail("the input {} must be BYTES, not {}", excerpt(name), datatype);
  return strings;
}

const Array* find_array(const Arrays& arrays, std::string_view name) {
  const auto found = std::ranges::find(arrays, name, &Array::name);
  return found == arrays.end() ? nullptr : &*found;
}

}  // namespace impel::serve
