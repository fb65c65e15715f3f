// Graphs as text, for people.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/format.h"
#include "ir/graph.h"
#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::ir {
namespace {

// The attributes that the inputs and the result's type do not already show.
struct Details {
  template <class T>
  std::string operator()(const T& /*plain*/) const {
    return {};
  }
  std::string operator()(const Axes& order) const { return " order " + format_list(order); }
  std::string operator()(const AxisAttrs& a) const { return fmt::format(" axis {}", a.axis); }
  std::string operator()(const ResampleAttrs& a) const { return fmt::format(" axis {}", a.axis); }
  std::string operator()(const ReduceAttrs& a) const {
    return fmt::format(" {} over {}", info(a.fn).name, format_list(a.axes));
  }
  std::string operator()(const TopKAttrs& a) const {
    return fmt::format(" {} of axis {}", a.largest ? "largest" : "smallest", a.axis);
  }
  std::string operator()(const WindowAttrs& a) const {
    return fmt::format(" start {} step {}", format_list(a.start), format_list(a.step));
  }
  std::string operator()(const ConvAttrs& a) const {
    return fmt::format(" stride {} padding {} dilation {} groups {}", format_list(a.stride),
                       format_list(a.padding), format_list(a.dilation), a.groups);
  }
  std::string operator()(const NormalizeAttrs& a) const {
    return fmt::format(" over {}{}", format_list(a.axes), a.center ? "" : " uncentred");
  }
  std::string operator()(const AttentionAttrs& a) const {
    return fmt::format(" scale {} dropout {}{}", a.scale, a.dropout, a.causal ? " causal" : "");
  }
  std::string operator()(const CollectiveAttrs& a) const {
    return fmt::format(" {} among {}", name_of(a.exchange), a.ranks->size);
  }
  std::string operator()(const std::shared_ptr<const CustomRule>& a) const { return " " + a->name; }
  std::string operator()(const std::shared_ptr<const HostCall>& a) const { return " " + a->name; }
};

class Printer {
 public:
  explicit Printer(const Graph& graph) {
    for (const Value& input : graph.inputs) print(*input.node);
    for (const NodePtr& node : graph.nodes) {
      if (node->op != Op::Input && node->op != Op::Constant) print(*node);
    }
    text_ += fmt::format("return {}\n", names(graph.results));
    for (const Update& update : graph.updates) {
      text_ += fmt::format("update {} = {}{}\n", name(graph.inputs[update.input]),
                           name(update.value), update.in_place ? " in place" : "");
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  [[nodiscard]] std::string name(const Value& value) const {
    if (value->op == Op::Constant) {
      return to_string(value->get<ConstantAttrs>().value, value.dtype());
    }
    const size_t number = numbers_.at(value.node.get());
    return value->types.size() == 1 ? fmt::format("%{}", number)
                                    : fmt::format("%{}.{}", number, value.index);
  }

  [[nodiscard]] std::string names(const Values& values) const {
    std::vector<std::string> parts;
    for (const Value& value : values) parts.push_back(name(value));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  void print(const Node& node) {
    if (node.op != Op::Input && phase_ != node.phase) {
      constexpr std::array kPhases{"forward", "backward", "update"};
      text_ += fmt::format("# {}\n", kPhases.at(static_cast<size_t>(node.phase)));
      phase_ = node.phase;
    }
    const size_t number = numbers_.size();
    numbers_.emplace(&node, number);
    text_ += fmt::format("%{}: {} = ", number, fmt::join(node.types, ", "));
    if (node.op == Op::Fused) return print(region_of(node.attrs), node.inputs);
    const auto op = node.op == Op::Map ? info(node.get<MapAttrs>().fn).name : record(node.op).name;
    text_ += fmt::format("{}({}){}\n", op, names(node.inputs), std::visit(Details{}, node.attrs));
  }

  void print(const Region& region, const Values& inputs) {
    constexpr std::array kKinds{"map", "reduce", "row"};
    text_ +=
        fmt::format("{} kernel on {}", kKinds.at(static_cast<size_t>(region.kind)), region.domain);
    if (!region.reduced.empty()) text_ += " over " + format_list(region.reduced);
    text_ += '\n';

    std::vector<std::string> values;
    const auto list = [&](const std::vector<int>& positions) {
      std::vector<std::string> parts;
      parts.reserve(positions.size());
      for (const int position : positions) parts.push_back(values[position]);
      return fmt::format("{}", fmt::join(parts, ", "));
    };
    int temporaries = 0;
    const auto define = [&](std::string_view op, const std::string& args) {
      values.push_back(fmt::format("t{}", temporaries++));
      text_ += fmt::format("    {} = {}({})\n", values.back(), op, args);
    };
    for (const Instruction& line : region.body) {
      switch (line.kind) {
        case Instruction::Kind::Load: values.push_back(name(inputs[line.args[0]])); break;
        case Instruction::Kind::Spread: values.push_back(list(line.args)); break;
        case Instruction::Kind::Map: define(info(line.fn).name, list(line.args)); break;
        case Instruction::Kind::Reduce:
          define(fmt::format("reduce_{}", info(line.fn).name), list(line.args));
          break;
        case Instruction::Kind::Product:
          define(record(region.product.value().op).name, names({inputs[0], inputs[1]}));
          break;
      }
    }
    text_ += fmt::format("    yield {}\n", list(region.results));
  }

  std::unordered_map<const Node*, size_t> numbers_;
  std::optional<Phase> phase_;
  std::string text_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer(graph).text(); }

}  // namespace impel::ir
