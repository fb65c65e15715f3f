#include "formats/onnx/model.h"

#include <algorithm>

namespace impel::onnx {

using Kind = Attribute::Kind;

Bytes Bytes::owning(std::string text) {
  const auto kept = std::make_shared<const std::string>(std::move(text));
  return {kept, std::as_bytes(std::span(*kept))};
}

Attribute int_attribute(std::string name, int64_t value) {
  return {.name = std::move(name), .kind = Kind::Int, .ints = {value}};
}

Attribute ints_attribute(std::string name, Dims values) {
  return {.name = std::move(name), .kind = Kind::Ints, .ints = std::move(values)};
}

Attribute float_attribute(std::string name, float value) {
  return {.name = std::move(name), .kind = Kind::Float, .floats = {value}};
}

Attribute string_attribute(std::string name, std::string value) {
  return {.name = std::move(name), .kind = Kind::String, .strings = {std::move(value)}};
}

Attribute tensor_attribute(std::string name, StoredTensor value) {
  return {.name = std::move(name), .kind = Kind::Tensor, .tensors = {std::move(value)}};
}

Attribute graph_attribute(std::string name, Graph value) {
  return {.name = std::move(name), .kind = Kind::Graph, .graphs = {std::move(value)}};
}

const Attribute* Node::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace impel::onnx
