#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "impel/error.h"
#include "impel/shape.h"

namespace impel {

namespace detail {
struct TensorState;
struct Access;
}  // namespace detail

/// A cheap handle to an immutable array that is computed when it is first read.
///
/// Ops check shapes and types at the call, and throw `Error` there. Inside `compile` a tensor that
/// depends on an argument or a `Variable` has no value yet, and reading it is an error.
class Tensor {
 public:
  /// No tensor at all, which is how an optional argument is left out.
  Tensor() = default;

  /// Copies `values`, in row-major order.
  template <Element T>
  Tensor(std::span<const T> values, const Shape& shape)
      : Tensor(from_bytes({dtype_of<T>, shape}, std::as_bytes(values))) {}
  template <Element T>
  Tensor(const std::vector<T>& values, const Shape& shape)
      : Tensor(std::span<const T>(values), shape) {}
  template <Element T>
  Tensor(std::initializer_list<T> values, const Shape& shape)
      : Tensor(std::span<const T>(values.begin(), values.size()), shape) {}
  /// Plain literals such as 0.5 give f32.
  Tensor(std::initializer_list<double> values, const Shape& shape)
      : Tensor(std::vector<float>(values.begin(), values.end()), shape) {}
  Tensor(const std::vector<bool>& values, const Shape& shape);

  /// Copies row-major elements of any type. For `Bool`, every byte but zero is true.
  [[nodiscard]] static Tensor from_bytes(const TensorType& type, std::span<const std::byte> bytes);

  /// Shares `data` instead of copying it. It must be aligned to the element's size, hold only 0 and
  /// 1 if it is `Bool`, and never change.
  [[nodiscard]] static Tensor share(const TensorType& type, std::shared_ptr<const void> data);

  /// A tensor that takes no memory until it is needed, when `fill` is called to write its bytes.
  [[nodiscard]] static Tensor deferred(const TensorType& type,
                                       std::function<void(std::span<std::byte>)> fill);

  [[nodiscard]] bool defined() const { return state_ != nullptr; }
  [[nodiscard]] const TensorType& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] int rank() const { return shape().rank(); }
  [[nodiscard]] int64_t dim(int axis) const { return shape()[axis]; }
  [[nodiscard]] int64_t elements() const { return shape().elements(); }

  /// The elements in row-major order. They last as long as this tensor does.
  [[nodiscard]] std::span<const std::byte> bytes() const;

  /// The elements in row-major order, converted to `T`.
  template <Element T = float>
  [[nodiscard]] std::vector<T> to_vector() const {
    const Tensor converted = as(dtype_of<T>);
    const auto* first = reinterpret_cast<const T*>(converted.bytes().data());
    return std::vector<T>(first, first + elements());
  }

  /// The only element, converted to `T`. Throws `Error` unless there is exactly one.
  template <Element T = float>
  [[nodiscard]] T item() const {
    return *reinterpret_cast<const T*>(only(dtype_of<T>).bytes().data());
  }

 private:
  friend struct detail::Access;
  [[nodiscard]] Tensor as(DType dtype) const;
  [[nodiscard]] Tensor only(DType dtype) const;

  std::shared_ptr<detail::TensorState> state_;
};

using Tensors = std::vector<Tensor>;

/// Computes `tensors` in one program, so that work they share is done once. Those that have no
/// value yet because they are being compiled are passed over.
void eval(const Tensors& tensors);

/// The type and the values, with the middle of long axes left out.
[[nodiscard]] std::string to_string(const Tensor& tensor);

}  // namespace impel
