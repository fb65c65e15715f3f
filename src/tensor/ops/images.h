// What the ops on [batch, channels, spatial...] share.
#pragma once
#include "impel/functional.h"
#include "tensor/ops/arguments.h"

namespace impel::detail {

/// Checks the input of `op`, and resolves its options.
class Images {
 public:
  /// Throws `Error` unless `x` is a float with one to three spatial axes, none of them empty.
  Images(std::string_view op, const Tensor& x);

  [[nodiscard]] std::string_view op() const { return op_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] int axes() const { return shape_.rank() - 2; }
  [[nodiscard]] int64_t size(int axis) const { return shape_[axis + 2]; }

  /// One for each spatial axis. Throws `Error` if any is under `least`.
  [[nodiscard]] Dims each(std::string_view name, const Spatial& option, int64_t least) const;

  /// How many windows fit along `axis`. Throws `Error` if none does.
  [[nodiscard]] int64_t windows(int axis, int64_t extent, int64_t stride, int64_t padding) const;

 private:
  std::string_view op_;
  Shape shape_;
};

/// Kernels work channels-last. The compiler cancels these two where they meet.
[[nodiscard]] ir::Value to_channels_last(const Tensor& x);
[[nodiscard]] Tensor from_channels_last(const ir::Value& y);

}  // namespace impel::detail
