#include "models/onnx/export/traces.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/fail.h"
#include "ir/op_record.h"
#include "tensor/trace.h"
#include "tensor/watch.h"

namespace impel::onnx::exporting {

Size::Size(int64_t number) { add({}, number); }

Size Size::named(int index) {
  Size size;
  size.add({index}, 1);
  return size;
}

void Size::add(std::vector<int> product, int64_t factor) {
  std::ranges::sort(product);
  terms_[product] += factor;
  if (terms_[product] == 0) terms_.erase(product);
}

std::optional<int64_t> Size::fixed() const {
  if (terms_.empty()) return 0;
  const auto& [product, factor] = *terms_.rbegin();
  return product.empty() ? std::optional(factor) : std::nullopt;
}

double Size::at(const Dims& sizes) const {
  double total = 0;
  for (const auto& [product, factor] : terms_) {
    auto term = static_cast<double>(factor);
    for (const int index : product) term *= static_cast<double>(sizes[index]);
    total += term;
  }
  return total;
}

Size Size::halved() const {
  Size half;
  for (const auto& [product, factor] : terms_) half.add(product, factor / 2);
  return half;
}

std::string Size::text(const std::vector<std::string>& names) const {
  std::string text;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    const auto& [product, factor] = *term;
    std::string factors = factor == 1 && !product.empty() ? "" : std::to_string(factor);
    for (const int index : product) factors += (factors.empty() ? "" : "*") + names[index];
    text += (text.empty() || factor < 0 ? "" : "+") + factors;
  }
  return text.empty() ? "0" : text;
}

Size operator+(Size a, const Size& b) {
  for (const auto& [product, factor] : b.terms_) a.add(product, factor);
  return a;
}

Size operator*(const Size& a, const Size& b) {
  Size result;
  for (const auto& [first, first_factor] : a.terms_) {
    for (const auto& [product, factor] : b.terms_) {
      std::vector<int> joined = first;
      joined.insert(joined.end(), product.begin(), product.end());
      result.add(std::move(joined), first_factor * factor);
    }
  }
  return result;
}

Size product_of(std::span<const Size> sizes) {
  Size product = 1;
  for (const Size& size : sizes) product = product * size;
  return product;
}

namespace {

// Three sizes fit a square, as attention's scores have. Each name triples the traces.
constexpr int64_t kGridSide = 3;
constexpr size_t kMostNames = 4;
// Axes of size 1 fold away, and small sizes too often equal a fixed one by chance.
constexpr int64_t kFirstSize = 5;
// Beyond the thresholds that models have, such as the reach of relative positions.
constexpr int64_t kFarSize = 1021;
// Larger numbers are no sizes, and fitting them could overflow.
constexpr double kLargestFitted = 0x1p46;

// Newton's formula, for one name after another. `first` holds the grid's least sizes.
Size interpolate(std::span<const int64_t> values, const Dims& first, int name) {
  if (values.size() == 1) return values[0];
  const size_t third = values.size() / kGridSide;
  const auto part = [&](size_t i) {
    return interpolate(values.subspan(i * third, third), first, name - 1);
  };
  const Size a = part(0);
  const Size b = part(1);
  const Size x = Size::named(name) - first[name];
  return a + (b - a) * x + (part(2) - b * 2 + a).halved() * x * (x - 1);
}

// Whether they agree in all that is not fitted.
bool alike(const ir::Node& a, const ir::Node& b) {
  using ir::Op;
  const auto same_kind = [](const TensorType& x, const TensorType& y) {
    return x.dtype == y.dtype && x.shape.rank() == y.shape.rank();
  };
  if (a.op != b.op || a.inputs.size() != b.inputs.size() ||
      !std::ranges::equal(a.types, b.types, same_kind)) {
    return false;
  }
  switch (a.op) {
    case Op::Input:
    case Op::Data:
    case Op::Constant:
    case Op::Iota:
    case Op::Reshape:
    case Op::Broadcast:
    case Op::Gather:
    case Op::ScatterAdd:
    case Op::Custom:
    case Op::Host: return true;
    case Op::Slice:
    case Op::Pad: {
      const auto& x = a.get<ir::WindowAttrs>();
      const auto& y = b.get<ir::WindowAttrs>();
      return x.step == y.step && x.fill == y.fill;
    }
    case Op::TopK: {
      ir::TopKAttrs top = a.get<ir::TopKAttrs>();
      top.k = b.get<ir::TopKAttrs>().k;
      return top == b.get<ir::TopKAttrs>();
    }
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvWeightGrad: {
      ir::ConvAttrs conv = a.get<ir::ConvAttrs>();
      conv.x = b.get<ir::ConvAttrs>().x;
      conv.y = b.get<ir::ConvAttrs>().y;
      return conv == b.get<ir::ConvAttrs>();
    }
    default: return a.attrs == b.attrs;
  }
}

bool same_data(const ir::Value& a, const ir::Value& b) {
  return a.type() == b.type() &&
         (a->attrs == b->attrs ||
          std::ranges::equal(detail::wrap(a).bytes(), detail::wrap(b).bytes()));
}

}  // namespace

Traces::Traces(const Function& function, const std::vector<ExportInput>& inputs,
               const nn::NamedVariables& variables)
    : since_(ir::make(ir::Op::Iota, {}, Shape{})->serial) {
  for (const nn::NamedVariable& each : variables) known_.emplace(each.variable.id(), each);
  choose_sizes(inputs);
  for (Trace& trace : traces_) record(trace, function, inputs);

  nodes_ = ir::ancestors(results(), since_);
  ir::Values read = results();
  for (const ir::NodePtr& node : nodes_) {
    read.insert(read.end(), node->inputs.begin(), node->inputs.end());
  }
  std::vector<ir::NodePtr> captured;
  std::unordered_set<ir::NodePtr> seen;
  for (const ir::Value& value : read) {
    if (is_captured(*value.node) && seen.insert(value.node).second) captured.push_back(value.node);
  }
  nodes_.insert(nodes_.begin(), captured.begin(), captured.end());
  for (Trace& trace : traces_) pair_up(trace);
}

void Traces::choose_sizes(const std::vector<ExportInput>& inputs) {
  std::vector<ExportSize> ranges;
  for (const ExportInput& input : inputs) {
    for (const ExportSize& size : input.shape) {
      if (size.name.empty()) continue;
      const auto known = std::ranges::find(ranges, size.name, &ExportSize::name);
      ExportSize& range = known == ranges.end() ? ranges.emplace_back(size) : *known;
      range.least = std::max(range.least, size.least);
      range.most = std::min(range.most, size.most);
    }
  }
  if (ranges.size() > kMostNames) {
    fail("at most {} sizes can be dynamic, but {} are named", kMostNames, ranges.size());
  }
  // The ends of a range are left out: a slice that takes all of a table there folds away.
  Dims first;
  Dims far;
  for (const auto& [name, least, most] : ranges) {
    if (most <= std::max<int64_t>(least, 1) || most - std::max<int64_t>(least, 1) < kGridSide + 2) {
      fail("cannot make '{}' dynamic: from {} to {} is too few sizes to tell what follows it", name,
           least, most);
    }
    const int64_t apart = kGridSide * std::ssize(names_);
    first.push_back(std::min(std::max(least + 1, kFirstSize) + apart, most - kGridSide - 1));
    far.push_back(std::min(most - 1 - first.back(), kFarSize - apart) + first.back());
    names_.push_back(name);
    grid_ *= kGridSide;
  }
  for (size_t i = 0; i < grid_; ++i) {
    Dims& sizes = traces_.emplace_back(first).sizes;
    for (size_t name = 0, rest = i; name < sizes.size(); ++name, rest /= kGridSide) {
      sizes[name] += static_cast<int64_t>(rest % kGridSide);
    }
  }
  for (size_t name = 0; name < far.size(); ++name) {
    traces_.emplace_back(first).sizes[name] = far[name]--;
  }
  if (!far.empty()) traces_.emplace_back(far);
}

void Traces::record(Trace& trace, const Function& function,
                    const std::vector<ExportInput>& inputs) {
  for (const ExportInput& input : inputs) {
    Dims dims;
    for (const ExportSize& size : input.shape) {
      const auto name = std::ranges::find(names_, size.name);
      dims.push_back(name == names_.end() ? size.least : trace.sizes[name - names_.begin()]);
    }
    trace.inputs.push_back(ir::make(ir::Op::Input, {}, TensorType{input.dtype, dims}));
  }
  const WatchVariables watch;
  detail::Trace tracer;
  try {
    trace.results = detail::values_of(function(detail::wrap(trace.inputs)));
  } catch (const Error& error) {
    if (&trace == &traces_.front()) throw;
    refuse(trace, error.what());
  }
  for (const Variable& variable : watch.read()) {
    const nn::NamedVariable numbered{fmt::format("variable.{}", known_.size()), variable};
    const ir::Value input = tracer.use(detail::Access::state(variable)).input;
    trace.variables.emplace(input.node.get(),
                            known_.emplace(variable.id(), numbered).first->second);
  }
  for (const detail::Trace::Use& use : tracer.uses()) {
    if (use.draws > 0) fail("cannot export a function that draws random numbers, as dropout does");
    if (use.current == use.input) continue;
    const auto known = known_.find(use.variable.get());
    fail("cannot export a function that assigns {}: an ONNX model keeps no state",
         known == known_.end() ? "a variable" : "'" + known->second.name + "'");
  }
}

// From the results back, so that each node is paired before its inputs are.
void Traces::pair_up(Trace& trace) const {
  const auto pair = [&](const ir::Values& ours, const ir::Values& theirs) {
    if (ours.size() != theirs.size()) refuse(trace, "the number of results changes with it");
    for (size_t i = 0; i < ours.size(); ++i) {
      const ir::Node& node = *ours[i].node;
      const ir::Node& twin = *theirs[i].node;
      const std::string_view op = ir::record(node.op).name;
      const auto [paired, is_new] = trace.twins.emplace(&node, &twin);
      const nn::NamedVariable* read = variable(node);
      const auto found = trace.variables.find(&twin);
      if (paired->second != &twin || node.op != twin.op || ours[i].index != theirs[i].index ||
          (is_captured(node) && &node != &twin) ||
          (read != nullptr &&
           (found == trace.variables.end() || found->second.name != read->name))) {
        refuse(trace, fmt::format("the ops change with it, at a '{}'", op));
      }
      if (!is_new || &node == &twin) continue;
      if (!alike(node, twin)) refuse(trace, fmt::format("a '{}' changes with it", op));
      if (node.op == ir::Op::Data && !same_data(ours[i], theirs[i])) {
        refuse(trace, "a tensor that is made on the host changes with it");
      }
    }
  };
  pair(inputs(), trace.inputs);
  pair(results(), trace.results);
  for (auto node = nodes_.rbegin(); node != nodes_.rend() && !is_captured(**node); ++node) {
    pair((*node)->inputs, trace.twins.at(node->get())->inputs);
  }
}

// Given the order of the traces, the last name that differs from the first trace's is to blame.
void Traces::refuse(const Trace& trace, std::string_view why) const {
  size_t name = names_.size() - 1;
  while (name > 0 && trace.sizes[name] == traces_.front().sizes[name]) --name;
  fail("cannot make '{}' dynamic: at {}, {}", names_[name], trace.sizes[name], why);
}

const nn::NamedVariable* Traces::variable(const ir::Node& node) const {
  const auto found = traces_.front().variables.find(&node);
  return found == traces_.front().variables.end() ? nullptr : &found->second;
}

Size Traces::fit(const ir::Node& node,
                 const std::function<int64_t(const ir::Node&)>& number) const {
  Dims values;
  for (const Trace& trace : traces_) values.push_back(number(*trace.twins.at(&node)));
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return values[0];
  if (const auto known = fitted_.find(values); known != fitted_.end()) return known->second;

  const auto grid = std::span(values).first(grid_);
  const bool fits = std::ranges::all_of(
      grid, [](int64_t value) { return std::abs(static_cast<double>(value)) < kLargestFitted; });
  const Size size =
      fits ? interpolate(grid, traces_.front().sizes, static_cast<int>(names_.size()) - 1)
           : values[0];
  for (size_t i = 0; i < traces_.size(); ++i) {
    if (size.at(traces_[i].sizes) == static_cast<double>(values[i])) continue;
    refuse(traces_[i], fmt::format("a size in a '{}' follows it other than by sums and products",
                                   ir::record(node.op).name));
  }
  return fitted_[values] = size;
}

Sizes Traces::shape(const ir::Value& value) const {
  Sizes sizes;
  for (int axis = 0; axis < value.rank(); ++axis) {
    sizes.push_back(fit(*value.node,
                        [&](const ir::Node& node) { return node.types[value.index].shape[axis]; }));
  }
  return sizes;
}

std::optional<Size> Traces::varying(const ir::Node& constant) const {
  const auto value = [](const ir::Node& node) { return node.get<ir::ConstantAttrs>().value; };
  const auto differs = [&](const Trace& trace) {
    return value(*trace.twins.at(&constant)) != value(constant);
  };
  const auto changed = std::ranges::find_if(traces_, differs);
  if (changed == traces_.end()) return {};
  return fit(constant, [&](const ir::Node& node) {
    if (!is_float(node.types[0].dtype)) return value(node).whole();
    const double real = value(node).real();
    if (real == std::floor(real)) return saturate_to_whole(real);
    refuse(*changed, "a fraction is worked out from it on the host; use tensor ops for that");
  });
}

}  // namespace impel::onnx::exporting
