// The numbers are those of the fields in onnx.proto.
#include "base/fail.h"
#include "base/files.h"
#include "base/format.h"
#include "formats/onnx/model.h"
#include "formats/onnx/wire.h"

namespace impel::onnx {
namespace {

// Smaller tensors, such as shapes, stay in the model, where other tools look for them.
constexpr size_t kLeastExternalBytes = 1024;
// A page, so that a reader can map each tensor where it lies.
constexpr size_t kExternalAlignment = 4096;

Message encode_entry(std::string_view key, std::string_view value) {
  Message out;
  out.text(1, key);
  out.text(2, value);
  return out;
}

class ModelWriter {
 public:
  ModelWriter() = default;
  explicit ModelWriter(AtomicFile& external) : external_(&external) {}

  Message encode(const Model& model) {
    Message out;
    out.integer(1, model.ir_version);
    out.optional_text(2, model.producer);
    out.optional_text(3, model.producer_version);
    out.message(7, encode(model.graph));
    each(out, 8, model.opsets);
    for (const auto& [key, value] : model.metadata) out.message(14, encode_entry(key, value));
    each(out, 25, model.functions);
    out.append(model.rest);
    return out;
  }

 private:
  template <class T>
  void each(Message& out, int number, const std::vector<T>& items) {
    for (const T& item : items) {
      if constexpr (std::is_same_v<T, std::string>) {
        out.text(number, item);
      } else {
        out.message(number, encode(item));
      }
    }
  }

  static Message encode(const Opset& opset) {
    Message out;
    out.text(1, opset.domain);
    out.integer(2, opset.version);
    return out;
  }

  Message encode(const StoredTensor& tensor) {
    Message out;
    for (const int64_t size : tensor.dims) out.integer(1, size);
    if (tensor.type != Type::Unknown) out.integer(2, static_cast<int64_t>(tensor.type));
    out.optional_text(8, tensor.name);
    const View data = tensor.data.view;
    if (external_ != nullptr && data.size() >= kLeastExternalBytes) {
      const size_t padding = -written_ % kExternalAlignment;
      external_->write(std::string(padding, '\0'));
      external_->write(data);
      release_if_mapped(data);
      out.message(13, encode_entry("location", external_->path().filename().string()));
      out.message(13, encode_entry("offset", std::to_string(written_ + padding)));
      out.message(13, encode_entry("length", std::to_string(data.size())));
      out.integer(14, 1);
      written_ += padding + data.size();
    } else if (bits_of(tensor.type) != 0) {
      out.share(9, data);
    }
    out.append(tensor.rest);
    return out;
  }

  static Message encode(const Dimension& dimension) {
    Message out;
    if (dimension.size) out.integer(1, *dimension.size);
    out.optional_text(2, dimension.symbol);
    out.append(dimension.rest);
    return out;
  }

  Message encode(const ValueInfo& value) {
    Message type;
    if (value.type != Type::Unknown && (value.type != Type::Undefined || value.shape)) {
      Message tensor;
      tensor.integer(1, static_cast<int64_t>(value.type));
      if (value.shape) {
        Message shape;
        each(shape, 1, *value.shape);
        tensor.message(2, shape);
      }
      type.message(1, tensor);
    }
    type.append(value.rest_of_type);
    Message out;
    out.text(1, value.name);
    if (type.size() > 0) out.message(2, type);
    out.append(value.rest);
    return out;
  }

  Message encode(const Attribute& attribute) {
    using Kind = Attribute::Kind;
    const Kind kind = attribute.kind;
    Message out;
    out.text(1, attribute.name);
    for (const float value : attribute.floats) out.real(kind == Kind::Float ? 2 : 7, value);
    for (const int64_t value : attribute.ints) out.integer(kind == Kind::Int ? 3 : 8, value);
    each(out, kind == Kind::String ? 4 : 9, attribute.strings);
    each(out, 5, attribute.tensors);
    each(out, 6, attribute.graphs);
    if (kind != Kind::Undefined) out.integer(20, static_cast<int64_t>(kind));
    out.optional_text(21, attribute.refers_to);
    out.append(attribute.rest);
    return out;
  }

  Message encode(const Node& node) {
    Message out;
    each(out, 1, node.inputs);
    each(out, 2, node.outputs);
    out.optional_text(3, node.name);
    out.text(4, node.op);
    each(out, 5, node.attributes);
    out.optional_text(7, node.domain);
    out.optional_text(8, node.overload);
    out.append(node.rest);
    return out;
  }

  Message encode(const Graph& graph) {
    Message out;
    each(out, 1, graph.nodes);
    out.optional_text(2, graph.name);
    each(out, 5, graph.initializers);
    each(out, 11, graph.inputs);
    each(out, 12, graph.outputs);
    each(out, 13, graph.values);
    out.append(graph.rest);
    return out;
  }

  Message encode(const LocalFunction& function) {
    Message out;
    out.text(1, function.name);
    each(out, 4, function.inputs);
    each(out, 5, function.outputs);
    each(out, 7, function.nodes);
    each(out, 9, function.opsets);
    out.text(10, function.domain);
    each(out, 11, function.defaults);
    out.optional_text(13, function.overload);
    out.append(function.rest);
    return out;
  }

  AtomicFile* external_ = nullptr;
  size_t written_ = 0;
};

}  // namespace

void write_model(const Model& model, const Path& file, int64_t most_bytes,
                 const std::function<void()>& ready) {
  AtomicFile out(file);
  std::optional<AtomicFile> external;
  Message message = ModelWriter().encode(model);
  if (message.size() > most_bytes) {
    message = ModelWriter(external.emplace(file.string() + ".data")).encode(model);
    external->finish();
  }
  message.write([&](View bytes) {
    out.write(bytes);
    release_if_mapped(bytes);
  });
  out.finish();
  if (ready) ready();
  if (external) external->commit();
  out.commit();
}

std::string to_bytes(const Model& model) {
  const Message message = ModelWriter().encode(model);
  if (message.size() > kMostFileBytes) {
    fail("the model takes {}, and only one saved to a file may pass 2 GB",
         format_bytes(message.size()));
  }
  std::string bytes;
  bytes.reserve(message.size());
  message.write([&](View piece) { bytes += text_of(piece); });
  return bytes;
}

}  // namespace impel::onnx
