// What lies behind the public handles.
#pragma once
#include "impel/variable.h"
#include "ir/node.h"
#include "tensor/storage.h"

namespace impel {
class Generator;
}

namespace impel::detail {

/// It has a value, a storage or both. Once it is computed it lets go of its history.
struct TensorState {
  explicit TensorState(TensorType of_type) : type(std::move(of_type)) {}

  TensorType type;
  std::mutex mutex;  ///< Threads may share a tensor.
  ir::Value value;
  StoragePtr storage;
};

struct Division;

struct VariableState {
  /// Makes sure that no tensor sees the storage, so that it may be written in place.
  std::byte* memory_to_write(runtime::DeviceMemory* place);

  TensorType type;
  /// Null only if it is divided. A tensor read from the variable shares it until it is next
  /// written.
  StoragePtr storage;
  Switch trainable;
  uint64_t version = 0;
  std::shared_ptr<const Division> division;
};

using VariablePtr = std::shared_ptr<VariableState>;

struct Access {
  /// Throws `Error` if the handle is undefined.
  static TensorState& state(const Tensor& tensor);
  static const VariablePtr& state(const Variable& variable);

  static Tensor tensor(ir::Value value, StoragePtr storage);

  static Variable seed(const Generator& generator);
  static Variable step(const Generator& generator);
  static Variable first_sample(const Generator& generator);
};

[[nodiscard]] ir::Value value_of(const Tensor& tensor);
[[nodiscard]] ir::Values values_of(const Tensors& tensors);
[[nodiscard]] inline Tensor wrap(ir::Value value) { return Access::tensor(std::move(value), {}); }
[[nodiscard]] Tensors wrap(const ir::Values& values);

/// Null if it is yet to be computed.
[[nodiscard]] StoragePtr storage_if_known(const Tensor& tensor);
/// Computes it if need be. Throws `Error` if it is being compiled.
[[nodiscard]] StoragePtr storage_of(const Tensor& tensor);

}  // namespace impel::detail
