// A file in QDQ form has float products of dequantised operands. The scales can be applied to the
// sums instead, which leaves a product of small integers.
#include <algorithm>

#include "impel/ops.h"
#include "ir/compact.h"
#include "models/onnx/fold.h"
#include "models/onnx/ops/common.h"
#include "models/onnx/walk.h"
#include "tensor/access.h"

namespace impel::onnx {
namespace {

struct Factors {
  Tensor whole;
  Tensor scale;  // A scalar, or one for each output channel.
  bool is_constant = false;
  // If `whole` is these u8 less one known number.
  Tensor bytes;
  double offset = 0;
};

std::optional<double> sole_number(const Tensor& constant) {
  if (const std::optional<double> known = uniform_value(constant)) return known;
  const std::vector<float> all = on_host(cast(constant, DType::F32)).to_vector<float>();
  if (all.empty() || std::ranges::count(all, all[0]) != std::ssize(all)) return std::nullopt;
  return all[0];
}

// With no `channel_axis`, it must have one scale.
std::optional<Factors> factors_of(Walk& walk, int slot, std::optional<int> channel_axis) {
  const Step* step = walk.import().producer(slot);
  if (step == nullptr || !step->is("DequantizeLinear") || step->int_or("block_size", 0) != 0)
    return {};
  const Edge codes = walk.edge(step->input(0));
  const Tensor scale = walk.edge(step->input(1)).tensor;
  const Edge zero = walk.edge(step->input(2));
  const int rank = codes.tensor.rank();
  const int64_t axis = step->int_or("axis", 1);
  const bool is_single = scale.elements() == 1;
  if ((codes.type != Type::Int8 && codes.type != Type::Uint8) || scale.dtype() != DType::F32 ||
      !(is_single || channel_axis == (axis < 0 ? axis + rank : axis))) {
    return {};
  }
  Factors factors{codes.as_float.defined() ? codes.as_float : cast(codes.tensor, DType::F32),
                  is_single ? reshape(scale, {}) : scale, codes.constant};
  std::optional<double> offset = 0;
  if (zero.tensor.defined()) offset = zero.constant ? sole_number(zero.tensor) : std::nullopt;
  if (offset && !codes.as_float.defined()) {
    const bool is_signed = codes.type == Type::Int8;
    factors.bytes = is_signed ? cast(factors.whole + 128, DType::U8) : codes.tensor;
    factors.offset = *offset + (is_signed ? 128 : 0);
  }
  if (offset != 0) {
    factors.is_constant = codes.constant && zero.constant;
    const Shape ones = Dims(rank, 1);
    const Shape shape =
        is_single ? Shape{} : ones.with_dim(channel_axis.value_or(0), scale.elements());
    factors.whole = factors.whole - reshape(cast(zero.tensor, DType::F32), shape.dims());
  }
  return factors;
}

bool may_pad(const Step& step) {
  const Attribute* pads = step.node->find("pads");
  return step.node->find("auto_pad") != nullptr ||
         (pads != nullptr && std::ranges::any_of(pads->ints, std::identity{}));
}

}  // namespace

Tensor integer_product(Walk& walk, const Step& step) {
  const bool is_conv = step.is("Conv");
  if (!step.is_any({"Conv", "Gemm", "MatMul"}) || step.int_or("group", 1) != 1 ||
      step.inputs.size() < 2) {
    return {};
  }
  const auto is_scaled = [&](std::string_view name) {
    const Attribute* factor = step.node->find(name);
    return factor != nullptr && factor->floats != std::vector{1.0F};
  };
  if (is_scaled("alpha") || is_scaled("beta")) return {};
  const auto x = factors_of(walk, step.inputs[0], std::nullopt);
  const int channel_axis = is_conv || step.int_or("transB", 0) != 0 ? 0 : 1;
  const auto w = factors_of(walk, step.inputs[1], channel_axis);
  if (!x || !w || (!is_conv && w->whole.rank() != 2)) return {};

  // Processors are quickest with unsigned bytes. Their offset can be taken off the sums instead,
  // unless some of those meet padding.
  const bool in_bytes =
      x->bytes.defined() && (x->offset == 0 || (w->is_constant && !may_pad(step)));
  const Edges operands{{in_bytes ? cast(x->bytes, DType::F32) : x->whole, Type::Float},
                       {w->whole, Type::Float}};
  const Tensor product = step.op->lower(Call(*step.node, step.opset, operands, false, {})).at(0);
  const auto by_channel = [&](const Tensor& each) {
    return is_conv ? ops::along(each, 0, product.rank() - 1) : each;
  };
  Tensor sums = detail::wrap(ir::as_integer_product(detail::value_of(product)));
  if (in_bytes && x->offset != 0) {
    const Tensor totals = sum(flatten(transpose(w->whole, 0, channel_axis), 1), 1);
    sums = sums - by_channel(on_host(totals * x->offset));
  }
  const Tensor y = sums * by_channel(settled(x->scale * w->scale));
  const Tensor& bias = walk.edge(step.input(2)).tensor;
  return bias.defined() ? y + by_channel(bias) : y;
}

}  // namespace impel::onnx
