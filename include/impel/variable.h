#pragma once
#include <memory>

#include "impel/tensor.h"

namespace impel {

namespace detail {
struct VariableState;
}

/// A shared handle to a host flag that steers what a compiled function does, such as training
/// mode. `compile` notes which switches it read, and keeps a program for each setting. If
/// the function sets one, so does every call.
class Switch {
 public:
  explicit Switch(bool on = false) : on_(std::make_shared<bool>(on)) {}

  [[nodiscard]] bool get() const;
  void set(bool on);

 private:
  std::shared_ptr<bool> on_;
};

/// A shared handle to the only thing that changes: a weight, a moment, a running statistic.
///
/// Its type is fixed. `compile` finds the variables that a function reads and assigns, and updates
/// them in place. A variable takes no memory until its value is first needed.
class Variable {
 public:
  /// No variable at all, such as the bias of a layer that has none.
  Variable() = default;
  explicit Variable(const Tensor& initial);

  [[nodiscard]] bool defined() const { return state_ != nullptr; }
  [[nodiscard]] const TensorType& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }

  /// The present value, which later assignments leave alone. Undefined if the variable is.
  [[nodiscard]] Tensor value() const;
  operator Tensor() const { return value(); }

  /// Throws `Error` unless `value` has this variable's type. No gradient flows through it.
  void assign(const Tensor& value);

  /// Whether optimisers should change it: at first, whether it is a float. It is a `Switch`.
  [[nodiscard]] bool trainable() const;
  void set_trainable(bool trainable);

  /// Rises with each assignment, so that what was derived from a value can tell that it is stale.
  [[nodiscard]] uint64_t version() const;

  /// Equal for two handles to the same variable, such as tied weights.
  [[nodiscard]] const void* id() const { return state_.get(); }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::VariableState> state_;
};

using Variables = std::vector<Variable>;

}  // namespace impel
