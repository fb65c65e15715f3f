#include "models/onnx/batches.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"
#include "ir/build.h"
#include "tensor/access.h"

namespace impel::onnx {
namespace {

class Stacker {
 public:
  Stacker(int64_t copies, std::unordered_map<ir::Value, ir::Value>& stacks)
      : copies_(copies), stacks_(stacks) {}

  [[nodiscard]] bool has(const ir::Value& one) const { return stacks_.contains(one); }

  // A value that is the same in every batch is repeated.
  [[nodiscard]] ir::Value joined(const ir::Value& one) const {
    if (has(one)) return stacks_.at(one);
    const Shape shape = joined(one.shape());
    if (one.rank() > 0 && one.shape()[0] == 1) return ir::broadcast(one, shape);
    if (one.rank() > 0 && one->op == ir::Op::Broadcast && one->inputs[0].shape()[0] == 1) {
      return ir::broadcast(one->inputs[0], shape);
    }
    return ir::reshape(apart(one), shape);
  }

  void add(const ir::NodePtr& node) {
    const auto stacked = [&](const ir::Value& input) { return has(input); };
    if (has({node}) || std::ranges::none_of(node->inputs, stacked)) return;
    const ir::Values made = widened(*node);
    for (const ir::Value& one : ir::outputs_of(node)) {
      stacks_[one] = ir::reshape(made[one.index], joined(one.shape()));
    }
  }

 private:
  [[nodiscard]] Shape joined(const Shape& one) const {
    return one.rank() == 0 ? Shape{copies_} : one.with_dim(0, one[0] * copies_);
  }

  static Dims led_by(int64_t first, Dims rest) {
    rest.insert(rest.begin(), first);
    return rest;
  }

  // With the batches on an axis of their own.
  [[nodiscard]] ir::Value apart(const ir::Value& one) const {
    const Shape shape = led_by(copies_, one.shape().dims());
    if (has(one)) return ir::reshape(stacks_.at(one), shape);
    return ir::broadcast(ir::reshape(one, shape.with_dim(0, 1)), shape);
  }

  // The axes that the op works along or moves. Null if it is not known to be such an op.
  static std::optional<std::vector<int*>> axes_in(ir::Op op, ir::Attrs& attrs) {
    Axes* list = nullptr;
    switch (op) {
      case ir::Op::Cumsum:
      case ir::Op::Concat:
      case ir::Op::Softmax:
      case ir::Op::LogSoftmax: return {{&std::get<ir::AxisAttrs>(attrs).axis}};
      case ir::Op::TopK: return {{&std::get<ir::TopKAttrs>(attrs).axis}};
      case ir::Op::Resample: return {{&std::get<ir::ResampleAttrs>(attrs).axis}};
      case ir::Op::Reduce: list = &std::get<ir::ReduceAttrs>(attrs).axes; break;
      case ir::Op::Normalize: list = &std::get<ir::NormalizeAttrs>(attrs).axes; break;
      case ir::Op::Map:
      case ir::Op::StopGradient:
      case ir::Op::Gather:
      case ir::Op::ScatterAdd:
      case ir::Op::MaxPool:
      case ir::Op::CrossEntropy:
      case ir::Op::Attention: return std::vector<int*>();
      default: return std::nullopt;
    }
    std::vector<int*> axes;
    for (int& axis : *list) axes.push_back(&axis);
    return axes;
  }

  [[nodiscard]] ir::Values remade(const ir::Node& node, ir::Attrs attrs, bool keep_apart) const {
    ir::Values inputs;
    for (const ir::Value& one : node.inputs)
      inputs.push_back(keep_apart ? apart(one) : joined(one));
    return ir::outputs_of(ir::make(node.op, std::move(inputs), std::move(attrs)).node);
  }

  [[nodiscard]] ir::Values windowed(const ir::Node& node) const {
    auto window = node.get<ir::WindowAttrs>();
    const bool keeps_first = window.shape.rank() > 0 && window.step[0] == 1 &&
                             window.shape[0] == node.inputs[0].shape()[0];
    if (keeps_first) {
      window.shape = joined(window.shape);
    } else {
      window = {led_by(copies_, window.shape.dims()), led_by(0, window.start),
                led_by(1, window.step), window.fill};
    }
    return remade(node, window, !keeps_first);
  }

  [[nodiscard]] ir::Values widened(const ir::Node& node) const {
    const ir::Value& x = node.inputs[0];
    const Shape& shape = node.types[0].shape;
    const bool shares_second = node.inputs.size() == 2 && !has(node.inputs[1]);
    switch (node.op) {
      case ir::Op::Reshape: return {joined(x)};
      case ir::Op::Slice:
      case ir::Op::Pad: return windowed(node);
      case ir::Op::Broadcast:
        if (x.shape()[0] == shape[0]) return {ir::broadcast(joined(x), joined(shape))};
        return {ir::broadcast(apart(x), led_by(copies_, shape.dims()))};
      case ir::Op::Permute: {
        Axes order = node.get<Axes>();
        if (order[0] == 0) return {ir::permute(joined(x), order)};
        for (int& axis : order) ++axis;
        order.insert(order.begin(), 0);
        return {ir::permute(apart(x), order)};
      }
      case ir::Op::Matmul:
        if (x.rank() == 2 && shares_second) return {ir::matmul(joined(x), node.inputs[1])};
        return remade(node, {}, x.rank() == 2);
      case ir::Op::Conv:
      case ir::Op::IntegerConv:
      case ir::Op::ConvInputGrad: {
        if (!shares_second) return one_by_one(node);
        auto conv = node.get<ir::ConvAttrs>();
        conv.x = joined(conv.x);
        conv.y = joined(conv.y);
        return {ir::make(node.op, {joined(x), node.inputs[1]}, conv)};
      }
      default: break;
    }
    // An embedding's table is not repeated, or its gradient would be.
    if (node.op == ir::Op::Gather && !has(x) && shape[0] == 1) {
      const ir::Value indices =
          ir::reshape(joined(node.inputs[1]), shape.with_dim(1, shape[1] * copies_));
      return {ir::make(node.op, {x, indices}, node.attrs)};
    }
    ir::Attrs attrs = node.attrs;
    const std::optional<std::vector<int*>> axes = axes_in(node.op, attrs);
    if (!axes) return one_by_one(node);
    const bool along_first = std::ranges::any_of(*axes, [](const int* axis) { return *axis == 0; });
    for (int* axis : *axes) *axis += along_first ? 1 : 0;
    return remade(node, std::move(attrs), along_first);
  }

  [[nodiscard]] ir::Values one_by_one(const ir::Node& node) const {
    std::vector<Tensors> parts(node.types.size());
    for (int64_t copy = 0; copy < copies_; ++copy) {
      ir::Values inputs = node.inputs;
      for (ir::Value& one : inputs) {
        if (has(one)) one = ir::reshape(ir::slice(apart(one), 0, copy, 1), one.shape());
      }
      const ir::Values made = ir::rebuild(node, std::move(inputs));
      for (size_t i = 0; i < made.size(); ++i) parts[i].push_back(detail::wrap(made[i]));
    }
    ir::Values outputs;
    for (const Tensors& each : parts) outputs.push_back(detail::value_of(stack(each)));
    return outputs;
  }

  int64_t copies_;
  std::unordered_map<ir::Value, ir::Value>& stacks_;
};

}  // namespace

Tensor Batches::one_of(const Tensor& all) {
  const TensorType type{all.dtype(), all.shape().with_dim(0, all.dim(0) / count_)};
  const ir::Value one = ir::make(ir::Op::Input, {}, type);
  stacks_[one] = detail::value_of(all);
  return detail::wrap(one);
}

Tensor Batches::all_of(const Tensor& one) {
  Stacker stacker(count_, stacks_);
  for (const ir::NodePtr& node : ir::ancestors({detail::value_of(one)})) stacker.add(node);
  return detail::wrap(stacker.joined(detail::value_of(one)));
}

Tensor Batches::from_input(const Tensor& samples) {
  const Shape rest = samples.shape().with_dim(0, count_ * fixed_ - samples_);
  if (rest[0] == 0) return one_of(samples);
  // The last sample fills up the last batch, since zeros might not be valid.
  return one_of(concatenate({samples, broadcast_to(slice(samples, 0, -1, samples_), rest)}));
}

Tensor Batches::to_output(const Tensor& one) {
  const Tensor all = all_of(one);
  if (one.rank() > 0 && one.dim(0) == fixed_) return slice(all, 0, 0, samples_);
  if (!stacks_.contains(detail::value_of(one))) return one;
  fail("it takes batches of {}, and not {}, since its output {} has no axis of samples", fixed_,
       samples_, one.type());
}

}  // namespace impel::onnx
