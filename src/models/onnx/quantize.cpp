// Rewrites a model in QDQ form. Only the operands of products are quantised: activations to uint8
// by their calibrated range, and weights to int8 with a scale for each output channel.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/fail.h"
#include "impel/ops.h"
#include "models/onnx/calibration.h"
#include "models/onnx/ops/common.h"

namespace impel::onnx {
namespace {

constexpr int64_t kFirstQuantizingOpset = 10;
constexpr int64_t kFirstOpsetWithChannels = 13;

void add_names_read(const Node& node, std::set<std::string>& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& inner : attribute.graphs) {
      for (const Node& each : inner.nodes) add_names_read(each, names);
      for (const ValueInfo& output : inner.outputs) names.insert(output.name);
    }
  }
}

void drop_unread(Graph& graph) {
  std::set<std::string> read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  const auto is_read = [&](const std::string& name) {
    return !name.empty() && read.contains(name);
  };
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_read)) continue;
    add_names_read(node, read);
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.initializers, [&](const StoredTensor& stored) {
    if (is_read(stored.name)) return false;
    std::erase_if(graph.inputs, [&](const ValueInfo& input) { return input.name == stored.name; });
    return true;
  });
}

class Rewriter {
 public:
  Rewriter(const Import& import, Graph& graph)
      : by_channel_(import.info.opset >= kFirstOpsetWithChannels), graph_(graph) {
    for (const Slot& slot : import.slots) taken_.insert(slot.name);
  }

  // Each of these gives the name of what stands for the operand.

  std::string activations(const std::string& name, std::pair<float, float> range) {
    std::string& made = made_[name];
    if (!made.empty()) return made;
    const auto [least, most] = range;
    if (!std::isfinite(most - least)) fail("'{}' was not finite in calibration", name);
    const float scale = std::max((most - least) / 255, std::numeric_limits<float>::min());
    const std::string scale_name = store(name + "_scale", scalar(scale));
    const std::string zero =
        store(name + "_zero_point", scalar(static_cast<uint8_t>(std::lround(-least / scale))));
    const std::string codes = add("QuantizeLinear", {name, scale_name, zero}, name + "_quantized");
    return made = add("DequantizeLinear", {codes, scale_name, zero}, name + "_dequantized");
  }

  std::string weights(const std::string& name, const ProductWeights& weights) {
    const auto& [values, axis] = weights;
    const Tensor rows = flatten(transpose(abs(values), 0, axis), 1);
    const Tensor most = by_channel_ ? max(rows, 1) : max(rows);
    const Tensor scales = where(most == 0, 1, most / 127);
    const Tensor steps = values / (by_channel_ ? ops::along(scales, axis, values.rank()) : scales);
    std::string made = add(
        "DequantizeLinear",
        {store(name + "_quantized", cast(round(steps), DType::I8)), store(name + "_scale", scales),
         store(name + "_zero_point", zeros(scales.shape(), DType::I8))},
        name + "_dequantized");
    if (by_channel_) graph_.nodes.back().attributes.push_back(int_attribute("axis", axis));
    return made;
  }

 private:
  std::string unique(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string store(const std::string& name, const Tensor& value) {
    return graph_.initializers.emplace_back(to_stored(unique(name), value)).name;
  }

  std::string add(std::string op, std::vector<std::string> inputs, const std::string& output) {
    graph_.nodes.push_back({std::move(op), std::move(inputs), {unique(output)}});
    return graph_.nodes.back().outputs[0];
  }

  bool by_channel_;
  Graph& graph_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> made_;
};

}  // namespace

Model quantized(const Import& import, const Calibration& calibration) {
  if (import.info.opset < kFirstQuantizingOpset) {
    fail("{}: has opset {}, and quantising needs {} or later", import.source, import.info.opset,
         kFirstQuantizingOpset);
  }
  std::map<const Node*, const Step*> steps;
  for (const int id : import.main.steps) steps[import.steps[id].node] = &import.steps[id];

  Model model = import.model;
  model.graph.nodes.clear();
  Rewriter rewriter(import, model.graph);
  for (const Node& node : import.model.graph.nodes) {
    Node copy = node;
    const auto step = steps.find(&node);
    const auto weights =
        step != steps.end() ? weights_to_quantize(import, *step->second) : std::nullopt;
    if (const auto range = weights ? calibration.range_of(node.inputs[0]) : std::nullopt;
        weights && range) {
      copy.inputs[0] = rewriter.activations(node.inputs[0], *range);
      copy.inputs[1] = rewriter.weights(node.inputs[1], *weights);
    }
    model.graph.nodes.push_back(std::move(copy));
  }
  if (model.graph.nodes.size() == import.model.graph.nodes.size()) {
    fail(
        "{}: calibration met no Conv, Gemm or MatMul with f32 weights. Is it quantised already, or "
        "in f16?",
        import.source);
  }
  drop_unread(model.graph);
  // Before version 4, every initializer had to be an input too.
  model.ir_version = std::max<int64_t>(model.ir_version, 4);
  return model;
}

}  // namespace impel::onnx
