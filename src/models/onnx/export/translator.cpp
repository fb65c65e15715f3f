#include "models/onnx/export/translator.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "ir/op_record.h"

namespace impel::onnx::exporting {

using ir::Fn;
using ir::Op;

namespace {

// Null for a function that ONNX has no op of the same meaning for.
const char* op_of(Fn fn) {
  switch (fn) {
    case Fn::Neg: return "Neg";
    case Fn::Abs: return "Abs";
    case Fn::Floor: return "Floor";
    case Fn::Ceil: return "Ceil";
    case Fn::Round: return "Round";
    case Fn::Sqrt: return "Sqrt";
    case Fn::Exp: return "Exp";
    case Fn::Log: return "Log";
    case Fn::Sin: return "Sin";
    case Fn::Cos: return "Cos";
    case Fn::Tanh: return "Tanh";
    case Fn::Erf: return "Erf";
    case Fn::Sigmoid: return "Sigmoid";
    case Fn::Add: return "Add";
    case Fn::Sub: return "Sub";
    case Fn::Mul: return "Mul";
    case Fn::Div: return "Div";
    case Fn::Pow: return "Pow";
    case Fn::Max: return "Max";
    case Fn::Min: return "Min";
    case Fn::Where: return "Where";
    default: return nullptr;
  }
}

[[noreturn]] void refuse_op(std::string_view name) {
  if (name == "compact_matmul") fail("a quantised model cannot be exported. Export the original.");
  fail("cannot export '{}': ONNX has no such op", name);
}

}  // namespace

Graph Translator::run(const std::vector<ExportInput>& inputs,
                      const std::vector<std::string>& outputs) && {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Value& input = traces_.inputs()[i];
    wires_[input] = out_.input(inputs[i].name, input.dtype(), traces_.shape(input));
  }
  for (const ir::NodePtr& node : traces_.nodes()) {
    const bool is_data =
        node->op == Op::Data || (traces_.is_captured(*node) && node->op != Op::Constant);
    for (const ir::Value& y : ir::outputs_of(node)) {
      // The second output of these serves only their gradients.
      if (y.index > 0 && (node->op == Op::MaxPool || node->op == Op::Attention)) continue;
      if (wires_.contains(y)) continue;
      wires_[y] = is_data ? out_.constant(detail::wrap(y)) : out_.cast(translate(y), y.dtype());
    }
  }
  Wires results;
  for (const ir::Value& result : traces_.results()) results.push_back(whole(result));
  return std::move(out_).finish(results, outputs);
}

const Wire& Translator::narrow(const ir::Value& value) const {
  const auto found = wires_.find(value);
  if (found == wires_.end()) refuse_op(std::string(ir::record(value->op).name) + "_grad");
  return found->second;
}

std::optional<Wire> Translator::along(const ir::Value& value, const Axes& axes) {
  const Sizes shape = traces_.shape(value);
  Sizes wanted(shape.size(), 1);
  Sizes kept;
  for (const int axis : axes) kept.push_back(wanted[axis] = shape[axis]);
  if (narrow(value).shape != wanted) return {};
  return out_.reshape(narrow(value), kept);
}

std::optional<double> Translator::number(const ir::Value& value) const {
  if (value->op != Op::Constant || !is_float(value.dtype()) || traces_.varying(*value.node)) {
    return {};
  }
  return value->get<ir::ConstantAttrs>().value.real();
}

Wire Translator::translate(const ir::Value& y) {
  const ir::Node& node = *y.node;
  const ir::Values& in = node.inputs;
  const Sizes shape = traces_.shape(y);
  const auto axis = [&] { return int_attribute("axis", node.get<ir::AxisAttrs>().axis); };
  if (const auto layer = layer_ending_in(y)) return *layer;
  switch (node.op) {
    case Op::Input: {
      const nn::NamedVariable* variable = traces_.variable(node);
      if (variable == nullptr) fail("cannot export a function from within `compile`");
      return out_.weight(*variable);
    }
    case Op::Constant: {
      const auto size = traces_.varying(node);
      return out_.reshape(
          size ? out_.size(*size) : out_.scalar(node.get<ir::ConstantAttrs>().value, y.dtype()),
          Sizes(shape.size(), 1));
    }
    case Op::Iota: return out_.positions(shape);
    case Op::Reshape: return out_.reshape(whole(in[0]), shape);
    case Op::Permute: return out_.transpose(narrow(in[0]), node.get<Axes>());
    case Op::Broadcast:
    case Op::Mark:
    case Op::StopGradient: return narrow(in[0]);
    case Op::Custom: return narrow(in[in.size() - node.types.size() + y.index]);
    case Op::Slice: return slice(y);
    case Op::Pad: return pad(y);
    case Op::Map: return elementwise(y);
    case Op::Reduce: {
      const auto& [fn, axes] = node.get<ir::ReduceAttrs>();
      const char* kind = fn == Fn::Add ? "Sum" : fn == Fn::Mul ? "Prod" : op_of(fn);
      return out_.reduce(std::string("Reduce") + kind, wide(in[0]), axes);
    }
    case Op::Cumsum:
      return out_.node("CumSum", {wide(in[0]), out_.size(node.get<ir::AxisAttrs>().axis)}, shape);
    case Op::TopK: {
      const auto& top = node.get<ir::TopKAttrs>();
      const Wire values = out_.node(
          "TopK", {wide(in[0]), out_.list({shape[top.axis]})}, shape,
          {int_attribute("axis", top.axis), int_attribute("largest", top.largest ? 1 : 0)});
      return y.index == 0 ? values : Builder::indices_of(values);
    }
    case Op::Concat: {
      Wires parts;
      for (const ir::Value& part : in) parts.push_back(whole(part));
      return out_.node("Concat", parts, shape, {axis()});
    }
    case Op::Gather: return gather(y);
    case Op::ScatterAdd: {
      const Wire updates = wide(in[0]);
      const Wire zeros = out_.expand(out_.scalar(0, updates.dtype), shape);
      return out_.node("ScatterElements", {zeros, whole(in[1]), updates}, shape,
                       {int_attribute("axis", 1), string_attribute("reduction", "add")});
    }
    case Op::Matmul: return product(y, {});
    case Op::Conv:
    case Op::ConvInputGrad: return convolution(y, {});
    case Op::MaxPool: return max_pool(y);
    case Op::Resample: return resample(y);
    case Op::Softmax: return out_.node("Softmax", {whole(in[0])}, shape, {axis()});
    case Op::LogSoftmax: return out_.node("LogSoftmax", {whole(in[0])}, shape, {axis()});
    case Op::Normalize: return normalize(y);
    case Op::CrossEntropy: {
      const Wire losses =
          out_.node("SoftmaxCrossEntropyLoss",
                    {whole(in[0]), out_.reshape(whole(in[1]), {shape[0]})}, {shape[0]},
                    {string_attribute("reduction", "none"),
                     int_attribute("ignore_index", node.get<ir::CrossEntropyAttrs>().ignore)});
      return out_.reshape(losses, shape);
    }
    case Op::Attention: return attention(y);
    case Op::Host:
      fail("cannot export '{}': it runs on the host",
           node.get<std::shared_ptr<const ir::HostCall>>()->name);
    default: refuse_op(ir::record(node.op).name);
  }
}

Wire Translator::slice(const ir::Value& y) {
  Wire x = whole(y->inputs[0]);
  const Sizes shape = traces_.shape(y);
  Sizes starts;
  Sizes ends;
  Sizes axes;
  Sizes steps;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t step = y->get<ir::WindowAttrs>().step[axis];
    if (step == 1 && shape[axis] == x.shape[axis]) continue;
    const Size start = traces_.fit(
        *y.node, [&](const ir::Node& node) { return node.get<ir::WindowAttrs>().start[axis]; });
    starts.push_back(start);
    // Going backwards, the end may lie before 0, which only a count from the end can say.
    ends.push_back(start + shape[axis] * step - (step < 0 ? x.shape[axis] : 0));
    axes.emplace_back(axis);
    steps.emplace_back(step);
  }
  if (axes.empty()) return x;
  return out_.node(
      "Slice", {x, out_.list(starts), out_.list(ends), out_.list(axes), out_.list(steps)}, shape);
}

Wire Translator::pad(const ir::Value& y) {
  const auto& window = y->get<ir::WindowAttrs>();
  if (window.step != Dims(y.rank(), 1)) refuse_op("slice_grad");
  Wire x = wide(y->inputs[0]);
  const Sizes shape = traces_.shape(y);
  if (shape == x.shape) return x;
  Sizes pads(2 * shape.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    pads[axis] = traces_.fit(
        *y.node, [&](const ir::Node& node) { return node.get<ir::WindowAttrs>().start[axis]; });
    pads[axis + x.rank()] = shape[axis] - x.shape[axis] - pads[axis];
  }
  return out_.node("Pad", {x, out_.list(pads), out_.scalar(window.fill, x.dtype)}, shape);
}

Wire Translator::gather(const ir::Value& y) {
  const Wire x = whole(y->inputs[0]);
  const Sizes shape = traces_.shape(y);
  const Wire& indices = narrow(y->inputs[1]);
  if (indices.shape[0] != 1 || indices.shape[2] != 1) {
    return out_.node("GatherElements", {x, whole(y->inputs[1])}, shape, {int_attribute("axis", 1)});
  }
  // Whole rows are picked. The table and the list get back the shapes that they had at the call.
  const Wire list = out_.unreshaped(out_.expand(indices, {1, shape[1], 1}));
  Wire table = out_.unreshaped(x);
  int axis = 0;
  while (axis < table.rank() && (table.shape[axis] != x.shape[1] ||
                                 product_of(std::span(table.shape).first(axis)) != x.shape[0])) {
    ++axis;
  }
  if (axis == table.rank()) std::tie(table, axis) = std::pair(x, 1);
  Sizes picked = table.shape;
  picked.insert(picked.erase(picked.begin() + axis), list.shape.begin(), list.shape.end());
  return out_.reshape(out_.node("Gather", {table, list}, picked, {int_attribute("axis", axis)}),
                      shape);
}

Wire Translator::elementwise(const ir::Value& y) {
  const Fn fn = y->get<ir::MapAttrs>().fn;
  Wires x;
  for (const ir::Value& input : y->inputs) x.push_back(narrow(input));
  if (fn == Fn::Copy || fn == Fn::Cast) return x[0];
  if (y.dtype() == DType::Bool && (fn == Fn::Max || fn == Fn::Min)) {
    return out_.map(fn == Fn::Max ? "Or" : "And", x);
  }
  for (size_t i = fn == Fn::Where ? 1 : 0; i < x.size(); ++i) x[i] = out_.wide(x[i]);
  return function(fn, x);
}

Wire Translator::function(Fn fn, const Wires& x) {
  if (const char* op = op_of(fn)) return out_.map(op, x);
  const Wire& a = x[0];
  const Wire& b = x.back();
  const auto of = [&](double value) { return out_.scalar(value, a.dtype); };
  const auto two = [&](const char* op, const Wire& p, const Wire& q) {
    return out_.map(op, {p, q});
  };
  const auto if_equal = [&](const Wire& p, const Wire& q, const Wire& then, const Wire& otherwise) {
    return out_.map("Where", {out_.test("Equal", {p, q}), then, otherwise});
  };
  switch (fn) {
    case Fn::Equal: return out_.test("Equal", x);
    case Fn::NotEqual: return out_.map("Not", {out_.test("Equal", x)});
    case Fn::Less: return out_.test("Less", x);
    case Fn::LessEqual: return out_.test("LessOrEqual", x);
    case Fn::Relu: return is_float(a.dtype) ? out_.map("Relu", x) : two("Max", a, of(0));
    case Fn::Gelu:
    case Fn::GeluTanh: {
      const bool exact = fn == Fn::Gelu;
      if (opset_ >= 20) {
        return out_.map("Gelu", x, {string_attribute("approximate", exact ? "none" : "tanh")});
      }
      const Wire cubic = two("Add", a, two("Mul", two("Pow", a, of(3)), of(0.044715)));
      const Wire step =
          exact ? out_.map("Erf", {two("Div", a, of(std::numbers::sqrt2))})
                : out_.map("Tanh", {two("Mul", cubic, of(std::sqrt(2 / std::numbers::pi)))});
      return two("Mul", two("Mul", a, two("Add", step, of(1))), of(0.5));
    }
    case Fn::Log1p: {
      // The ratio of `a` to what is left of it in the sum makes up for the sum's rounding.
      const Wire sum = two("Add", a, of(1));
      const Wire left = two("Sub", sum, of(1));
      const Wire ratio = if_equal(left, a, of(1), two("Div", a, left));
      return if_equal(left, of(0), a, two("Mul", out_.map("Log", {sum}), ratio));
    }
    case Fn::Remainder: {
      if (!is_float(a.dtype)) return out_.map("Mod", x);
      // For floats, ONNX has only the remainder with the sign of the dividend.
      const Wire rest = out_.map("Mod", x, {int_attribute("fmod", 1)});
      const Wire opposed = out_.test("Less", {two("Mul", rest, out_.map("Sign", {b})), of(0)});
      return out_.map("Where", {opposed, two("Add", rest, b), rest});
    }
    case Fn::FloorDiv: {
      Wire exact = two("Div", two("Sub", a, function(Fn::Remainder, x)), b);
      if (!is_float(a.dtype)) return exact;
      return if_equal(b, of(0), two("Div", a, b), out_.map("Round", {exact}));
    }
    default: refuse_op(ir::info(fn).name);
  }
}

}  // namespace impel::onnx::exporting
