// An ONNX file as plain data. Each struct keeps in `rest`, still encoded, the fields that it has no
// member for, so a file that is read and written again loses nothing, however new it is.
#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "impel/tensor.h"

namespace impel::onnx {

/// The type of a tensor's elements, by ONNX's numbers. A newer file may hold others.
enum class Type : uint8_t {
  Undefined,
  Float,
  Uint8,
  Int8,
  Uint16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Double,
  Uint32,
  Uint64,
  Complex64,
  Complex128,
  Bfloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Uint4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  Uint2,
  Int2,
  Unknown = 255,
};

[[nodiscard]] Type type_numbered(int64_t number);
/// "float", "int64" and so on, as ONNX spells them.
[[nodiscard]] std::string name_of(Type type);
/// Of one element in a file. 0 for a string or an unknown type.
[[nodiscard]] int bits_of(Type type);
/// What holds its values here: f32 for double and the 8-bit and 4-bit floats, and the next wider
/// integer for those that Impel lacks. Nothing for strings, complex numbers and unknown types.
[[nodiscard]] std::optional<DType> held_as(Type type);
[[nodiscard]] Type type_of(DType dtype);

/// Some bytes, and whatever keeps them alive.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> view;

  [[nodiscard]] static Bytes owning(std::string text);
};

struct StoredTensor {
  std::string name;
  Type type = Type::Undefined;
  Dims dims;
  Bytes data;  ///< As `raw_data` has them, wherever the file did. Its size has been checked.
  std::string rest;
};

/// Shares the bytes where it can, and else converts them when they are first needed. Throws `Error`
/// if Impel cannot hold the type, or for a uint64 beyond i64's range.
[[nodiscard]] Tensor to_tensor(const StoredTensor& stored);
/// Shares the tensor's memory. `type` is by default the tensor's own, or else `Double`.
[[nodiscard]] StoredTensor to_stored(std::string name, const Tensor& tensor,
                                     std::optional<Type> type = {});

/// A size, a symbol such as "batch", or neither.
struct Dimension {
  std::optional<int64_t> size;
  std::string symbol;
  std::string rest;
};

struct ValueInfo {
  std::string name;
  Type type = Type::Undefined;
  std::optional<std::vector<Dimension>> shape;  ///< Nothing if even the rank is unknown.
  /// "sequence", "map", "optional", "sparse tensor" or "opaque value". Empty for a tensor.
  std::string container;
  std::string rest;
  std::string rest_of_type;
};

struct Graph;

struct Attribute {
  /// By ONNX's numbers. The values of other kinds stay in `rest`.
  enum class Kind : uint8_t { Undefined, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };

  std::string name;
  Kind kind = Kind::Undefined;
  // A single value is a list of one.
  std::vector<float> floats;
  Dims ints;
  std::vector<std::string> strings;
  std::vector<StoredTensor> tensors;
  std::vector<Graph> graphs;
  std::string refers_to;  ///< In a function's body, the attribute of the call that it stands for.
  std::string rest;
};

[[nodiscard]] Attribute int_attribute(std::string name, int64_t value);
[[nodiscard]] Attribute ints_attribute(std::string name, Dims values);
[[nodiscard]] Attribute float_attribute(std::string name, float value);
[[nodiscard]] Attribute string_attribute(std::string name, std::string value);
[[nodiscard]] Attribute tensor_attribute(std::string name, StoredTensor value);
[[nodiscard]] Attribute graph_attribute(std::string name, Graph value);

struct Node {
  std::string op;
  std::vector<std::string> inputs;  ///< An empty name is an optional input that is left out.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string name;
  std::string domain;
  std::string overload;
  std::string rest;

  /// Null if it has none of that name.
  [[nodiscard]] const Attribute* find(std::string_view attribute) const;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> values;
  std::vector<std::string> sparse_initializers;  ///< Only their names. They are in `rest`.
  std::string rest;
};

struct Opset {
  std::string domain;  ///< Empty, or "ai.onnx", for the standard ops.
  int64_t version = 0;
};

/// An op that the file defines in other ops.
struct LocalFunction {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::string rest;
};

struct Model {
  int64_t ir_version = 8;
  std::vector<Opset> opsets;
  std::string producer;
  std::string producer_version;
  Graph graph;
  std::vector<LocalFunction> functions;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::string rest;
};

/// The most graphs that may lie one inside another, through control flow and functions.
inline constexpr int kMostNesting = 32;

/// Maps the file and its external data, which must lie in the file's folder. Throws `Error`, naming
/// the file, the place and the cause, if it is damaged.
[[nodiscard]] Model read_model(const std::filesystem::path& file);
/// Likewise, with no external data. Tensors share `bytes`, and messages call them `name`.
[[nodiscard]] Model read_model(const Bytes& bytes, std::string_view name);
/// A file that holds one tensor, as the standard's test cases do.
[[nodiscard]] StoredTensor read_tensor(const std::filesystem::path& file);

/// The most that protobuf allows in one file.
inline constexpr int64_t kMostFileBytes = (int64_t{1} << 31) - 1;

/// Writes it whole or not at all. If it would take more than `most_bytes`, the larger tensors go
/// to a file beside it, whose name has ".data" added. It calls `ready` just before it replaces
/// anything.
void write_model(const Model& model, const std::filesystem::path& file,
                 int64_t most_bytes = kMostFileBytes, const std::function<void()>& ready = {});
/// Throws `Error` if it would take more than `kMostFileBytes`.
[[nodiscard]] std::string to_bytes(const Model& model);

}  // namespace impel::onnx
