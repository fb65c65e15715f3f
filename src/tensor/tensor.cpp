#include "base/fail.h"
#include "base/format.h"
#include "base/memory.h"
#include "impel/ops.h"
#include "tensor/evaluate.h"
#include "tensor/trace.h"

namespace impel {
namespace detail {

TensorState& Access::state(const Tensor& tensor) {
  if (!tensor.defined()) fail("an undefined tensor was used where one is needed");
  return *tensor.state_;
}

Tensor Access::tensor(ir::Value value, StoragePtr storage) {
  Tensor result;
  result.state_ = std::make_shared<TensorState>(value ? value.type() : storage->type);
  result.state_->value = std::move(value);
  result.state_->storage = std::move(storage);
  return result;
}

ir::Value value_of(const Tensor& tensor) {
  TensorState& state = Access::state(tensor);
  const std::lock_guard lock(state.mutex);
  if (!state.value) state.value = ir::make(ir::Op::Data, {}, ir::DataAttrs{state.storage});
  return state.value;
}

ir::Values values_of(const Tensors& tensors) {
  ir::Values values;
  for (const Tensor& tensor : tensors) values.push_back(value_of(tensor));
  return values;
}

Tensors wrap(const ir::Values& values) {
  Tensors tensors;
  for (const ir::Value& value : values) tensors.push_back(wrap(value));
  return tensors;
}

StoragePtr storage_if_known(const Tensor& tensor) {
  TensorState& state = Access::state(tensor);
  const std::lock_guard lock(state.mutex);
  return state.storage;
}

StoragePtr storage_of(const Tensor& tensor) {
  if (StoragePtr known = storage_if_known(tensor)) return known;
  if (value_of(tensor)->traced) {
    fail("a {} tensor has no value while its function is being compiled; return it instead",
         tensor.type());
  }
  eval({tensor});
  return storage_if_known(tensor);
}

}  // namespace detail

using detail::Access;
using detail::Storage;

namespace {

void normalize_bools(DType dtype, std::span<std::byte> bytes) {
  if (dtype != DType::Bool) return;
  for (std::byte& byte : bytes) byte = byte == std::byte{0} ? std::byte{0} : std::byte{1};
}

}  // namespace

Tensor::Tensor(const std::vector<bool>& values, const Shape& shape) {
  const std::vector<uint8_t> bytes(values.begin(), values.end());
  *this = from_bytes({DType::Bool, shape}, std::as_bytes(std::span(bytes)));
}

Tensor Tensor::from_bytes(const TensorType& type, std::span<const std::byte> bytes) {
  if (std::ssize(bytes) != type.bytes()) {
    fail("a {} tensor has {} elements, but was given {}", type, type.shape.elements(),
         static_cast<double>(bytes.size()) / static_cast<double>(size_of(type.dtype)));
  }
  const auto storage = detail::copy_of(type, bytes);
  normalize_bools(type.dtype, storage->bytes());
  return Access::tensor({}, storage);
}

Tensor Tensor::share(const TensorType& type, std::shared_ptr<const void> data) {
  if (type.bytes() == 0) return from_bytes(type, {});
  if (!data || reinterpret_cast<uintptr_t>(data.get()) % size_of(type.dtype) != 0) {
    fail("the memory shared with a {} tensor is null or misaligned", type);
  }
  auto memory = std::static_pointer_cast<std::byte>(std::const_pointer_cast<void>(std::move(data)));
  return Access::tensor({}, std::make_shared<Storage>(type, std::move(memory)));
}

Tensor Tensor::deferred(const TensorType& type, std::function<void(std::span<std::byte>)> fill) {
  const Storage::Recipe recipe = [type, fill = std::move(fill)] {
    auto memory = allocate(type.bytes());
    const std::span bytes(memory.get(), type.bytes());
    fill(bytes);
    normalize_bools(type.dtype, bytes);
    return memory;
  };
  return Access::tensor({}, std::make_shared<Storage>(type, recipe));
}

const TensorType& Tensor::type() const { return Access::state(*this).type; }

std::span<const std::byte> Tensor::bytes() const { return detail::storage_of(*this)->bytes(); }

Tensor Tensor::as(DType dtype) const {
  // Computed first, so that this tensor keeps the result and not only its conversion.
  return cast(Access::tensor({}, detail::storage_of(*this)), dtype);
}

Tensor Tensor::only(DType to) const {
  if (elements() != 1) fail("item: a {} tensor has {} elements, not one", type(), elements());
  if (to == dtype()) return *this;
  const auto storage = std::make_shared<Storage>(TensorType{to, {}});
  const Number value = convert(read_element(dtype(), bytes().data(), 0), dtype(), to);
  write_element(to, storage->memory().get(), 0, value);
  return Access::tensor({}, storage);
}

void eval(const Tensors& tensors) {
  Tensors pending;
  for (const Tensor& tensor : tensors) {
    if (!detail::storage_if_known(tensor) && !detail::value_of(tensor)->traced) {
      pending.push_back(tensor);
    }
  }
  if (pending.empty()) return;
  const auto results = detail::evaluate(detail::values_of(pending));
  for (size_t i = 0; i < pending.size(); ++i) {
    detail::TensorState& state = Access::state(pending[i]);
    const std::lock_guard lock(state.mutex);
    if (!state.storage) state.storage = results[i];
    // A gradient may yet have to flow through its history.
    if (!detail::GradientScope::active()) state.value = {};
  }
}

}  // namespace impel
