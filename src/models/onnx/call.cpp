#include "models/onnx/call.h"

#include <type_traits>

#include "base/fail.h"
#include "base/format.h"
#include "base/number.h"
#include "impel/ops.h"
#include "models/onnx/fold.h"

namespace impel::onnx {
namespace {

// Far above any list of sizes or axes.
constexpr int64_t kMostListed = int64_t{1} << 24;

template <class T>
std::vector<T> elements_of(const Call& call, size_t input) {
  if (call[input].elements() > kMostListed) {
    fail("input {} is {}, where a short list is expected", input, call[input].type());
  }
  const Tensor tensor = call.host(input);
  const std::byte* data = tensor.bytes().data();
  std::vector<T> values(tensor.elements());
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    const Number number = read_element(tensor.dtype(), data, i);
    if (is_float(tensor.dtype()) && std::is_floating_point_v<T>) {
      values[i] = static_cast<T>(number.real());
    } else {
      values[i] = static_cast<T>(convert(number, tensor.dtype(), DType::I64).whole());
    }
  }
  return values;
}

}  // namespace

bool Call::has(size_t input) const {
  return input < inputs_.size() && inputs_[input].tensor.defined();
}

const Tensor& Call::operator[](size_t input) const {
  if (!has(input)) fail("input {} is missing", input);
  return inputs_[input].tensor;
}

Tensor Call::optional(size_t input) const { return has(input) ? inputs_[input].tensor : Tensor(); }

Tensors Call::inputs() const {
  Tensors tensors;
  for (size_t i = 0; i < inputs_.size(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

Type Call::type(size_t input) const {
  if (!has(input)) fail("input {} is missing", input);
  return inputs_[input].type;
}

Tensor Call::as_float(size_t input) const {
  const Tensor& x = (*this)[input];
  return inputs_[input].as_float.defined() ? inputs_[input].as_float : cast(x, DType::F32);
}

Variable Call::statistic(size_t input) const {
  return has(input) ? inputs_[input].statistic : Variable();
}

bool Call::is_constant(size_t input) const { return has(input) && inputs_[input].constant; }

Tensor Call::host(size_t input) const {
  return is_constant(input) ? on_host((*this)[input]) : fetch_((*this)[input]);
}

Dims Call::ints(size_t input) const { return elements_of<int64_t>(*this, input); }

std::vector<double> Call::reals(size_t input) const { return elements_of<double>(*this, input); }

const Attribute* Call::find(std::string_view name, Attribute::Kind kind, bool required) const {
  const Attribute* found = attribute(name);
  if (found == nullptr && required) fail("the attribute '{}' is missing", name);
  if (found != nullptr && found->kind != kind) fail("the attribute '{}' has the wrong type", name);
  return found;
}

int64_t Call::get_int(std::string_view name, std::optional<int64_t> otherwise) const {
  const Attribute* found = find(name, Attribute::Kind::Int, !otherwise);
  return found != nullptr ? found->ints.at(0) : otherwise.value_or(0);
}

double Call::get_float(std::string_view name, std::optional<double> otherwise) const {
  const Attribute* found = find(name, Attribute::Kind::Float, !otherwise);
  return found != nullptr ? found->floats.at(0) : otherwise.value_or(0);
}

std::string Call::get_string(std::string_view name,
                             std::optional<std::string_view> otherwise) const {
  const Attribute* found = find(name, Attribute::Kind::String, !otherwise);
  return found != nullptr ? found->strings.at(0) : std::string(otherwise.value_or(""));
}

Dims Call::get_ints(std::string_view name, Dims otherwise) const {
  const Attribute* found = find(name, Attribute::Kind::Ints, false);
  if (found == nullptr) return otherwise;
  return found->ints;
}

std::vector<float> Call::get_floats(std::string_view name) const {
  const Attribute* found = find(name, Attribute::Kind::Floats, false);
  return found != nullptr ? found->floats : std::vector<float>();
}

std::vector<std::string> Call::get_strings(std::string_view name) const {
  const Attribute* found = find(name, Attribute::Kind::Strings, false);
  return found != nullptr ? found->strings : std::vector<std::string>();
}

const StoredTensor& Call::get_tensor(std::string_view name) const {
  return find(name, Attribute::Kind::Tensor, true)->tensors.at(0);
}

bool Call::wants(size_t output) const {
  return output < output_count() && !node_.outputs[output].empty();
}

DType Call::returns(size_t output, Type type) const {
  const std::optional<DType> dtype = held_as(type);
  if (!dtype) refuse("a result of " + name_of(type));
  if (output_types_.size() <= output) output_types_.resize(output + 1, Type::Undefined);
  output_types_[output] = type;
  return *dtype;
}

Type Call::type_of_output(size_t output, DType dtype) const {
  if (output < output_types_.size() && output_types_[output] != Type::Undefined) {
    return output_types_[output];
  }
  for (const Edge& input : inputs_) {
    if (held_as(input.type) == dtype) return input.type;
  }
  return type_of(dtype);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void Call::refuse(std::string_view what) const { fail("{} is not supported", what); }

}  // namespace impel::onnx
