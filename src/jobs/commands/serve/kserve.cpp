// KServe's v2 REST protocol, with Triton's extension for binary data.
#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/format.h"
#include "jobs/commands/serve/fields.h"
#include "jobs/commands/serve/routes.h"

namespace impel::serve {
namespace {

constexpr const char* kJsonLength = "Inference-Header-Content-Length";

Json json_of_ports(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    list.push_back({{"name", port.name}, {"datatype", port.datatype}, {"shape", port.shape}});
    if (port.is_optional) list.back()["optional"] = true;
  }
  return list;
}

// As Triton's model configuration spells them.
Json config_of_ports(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    const std::string type = port.datatype == kStrings ? "STRING" : port.datatype;
    list.push_back({{"name", port.name}, {"data_type", "TYPE_" + type}, {"dims", port.shape}});
    if (port.is_optional) list.back()["optional"] = true;
  }
  return list;
}

const Port& port_named(const Json& entry, const std::vector<Port>& ports, const char* role) {
  const std::string name = text_field(entry, "name").value_or("");
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return *found;
  std::vector<std::string> names;
  std::ranges::transform(ports, std::back_inserter(names), &Port::name);
  fail("the model has no {} {}, but {}", role, excerpt(name), first_few(names, 32));
}

// It takes its data from the front of `binary` if it has none of its own.
Array read_array(const Json& entry, const std::vector<Port>& ports, std::string_view& binary) {
  constexpr size_t kMostAxes = 16;
  Array array{.name = port_named(entry, ports, "input").name};
  const std::string source = fmt::format("the input '{}'", array.name);
  array.datatype = member(entry, "datatype", Json::value_t::string, source);
  Dims dims;
  for (const Json& size : member(entry, "shape", Json::value_t::array, source)) {
    dims.push_back(to_count(size, source + "'s shape"));
  }
  if (dims.size() > kMostAxes) fail("{} has over {} axes", source, kMostAxes);
  array.shape = dims;
  const std::optional<int64_t> size = whole_field(field(entry, "parameters"), "binary_data_size");
  if (!size) {
    array.read_json(member(entry, "data", Json::value_t::array, source));
    return array;
  }
  if (*size < 0 || *size > std::ssize(binary)) {
    fail("{} claims {} bytes of binary data, but {} are left", source, *size, binary.size());
  }
  array.read_binary(binary.substr(0, *size));
  binary.remove_prefix(*size);
  return array;
}

Arrays read_arrays(const Json& request, const std::vector<Port>& ports, std::string_view binary) {
  Arrays arrays;
  for (const Json& entry : member(request, "inputs", Json::value_t::array, "the body")) {
    Array array = read_array(entry, ports, binary);
    if (find_array(arrays, array.name) != nullptr)
      fail("the input '{}' is given twice", array.name);
    arrays.push_back(std::move(array));
  }
  if (!binary.empty()) fail("{} bytes of binary data belong to no input", binary.size());
  for (const Port& port : ports) {
    if (!port.is_optional && find_array(arrays, port.name) == nullptr)
      fail("the input '{}' is missing", port.name);
  }
  return arrays;
}

// Each one's name, and whether it is to be binary.
std::vector<std::pair<std::string, bool>> wanted_outputs(const Json& request,
                                                         const std::vector<Port>& ports) {
  const bool all_binary =
      flag_field(field(request, "parameters"), "binary_data_output").value_or(false);
  std::vector<std::pair<std::string, bool>> wanted;
  if (field(request, "outputs").empty()) {
    for (const Port& port : ports) wanted.emplace_back(port.name, all_binary);
    return wanted;
  }
  for (const Json& entry : member(request, "outputs", Json::value_t::array, "the body")) {
    const Json& parameters = field(entry, "parameters");
    if (whole_field(parameters, "classification").value_or(0) != 0)
      fail("'classification' is not supported");
    const std::string& name = port_named(entry, ports, "output").name;
    if (std::ranges::count(wanted, name, &std::pair<std::string, bool>::first) > 0) {
      fail("the output '{}' is asked for twice", name);
    }
    wanted.emplace_back(name, flag_field(parameters, "binary_data").value_or(all_binary));
  }
  return wanted;
}

size_t json_length(const Call& call) {
  const std::string text = call.request.header(kJsonLength);
  size_t length = call.body.size();
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
  if (!text.empty() &&
      (error != std::errc() || end != text.data() + text.size() || length > call.body.size())) {
    fail("{} must be a number up to the body's {} bytes", kJsonLength, call.body.size());
  }
  return length;
}

}  // namespace

http::Response describe_server(const Call& /*call*/) {
  return json_response(
      {{"name", "impel"},
       {"version", version()},
       {"extensions", Json::array({"binary_tensor_data", "model_configuration"})}});
}

http::Response describe_model(const Call& call) {
  return json_response({{"name", call.model},
                        {"versions", Json::array({"1"})},
                        {"platform", "impel"},
                        {"inputs", json_of_ports(call.service.inputs)},
                        {"outputs", json_of_ports(call.service.outputs)}});
}

http::Response configure_model(const Call& call) {
  return json_response({{"name", call.model},
                        {"platform", "impel"},
                        {"max_batch_size", 0},
                        {"input", config_of_ports(call.service.inputs)},
                        {"output", config_of_ports(call.service.outputs)}});
}

http::Response infer(const Call& call) {
  const size_t length = json_length(call);
  std::optional<DecodingTurn> turn(std::in_place);
  Json request = parse_json_object(call.body.substr(0, length), "the body");
  const Arrays inputs = read_arrays(request, call.service.inputs, call.body.substr(length));
  request.erase("inputs");  // As JSON they take many times the memory, and the wait may be long.
  turn.reset();
  const auto wanted = wanted_outputs(request, call.service.outputs);
  Json answer{{"model_name", call.model}, {"model_version", "1"}};
  if (const auto id = text_field(request, "id")) answer["id"] = *id;

  const Arrays outputs = call.service.infer(call.request, inputs, field(request, "parameters"));
  std::string binary;
  bool has_binary = false;
  for (const auto& [name, is_binary] : wanted) {
    const Array& array = *find_array(outputs, name);
    Json entry{{"name", name}, {"datatype", array.datatype}, {"shape", array.shape.dims()}};
    if (is_binary) {
      const std::string data = array.to_binary();
      entry["parameters"]["binary_data_size"] = data.size();
      binary += data;
      has_binary = true;
    } else {
      entry["data"] = array.to_json();
    }
    answer["outputs"].push_back(std::move(entry));
  }
  if (!has_binary) return json_response(answer);
  const std::string head = dumped(answer);
  return {.body = head + binary,
          .type = "application/octet-stream",
          .headers = {{kJsonLength, std::to_string(head.size())}}};
}

}  // namespace impel::serve
