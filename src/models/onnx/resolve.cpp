// From names to slots: ordering nodes, scoping inner graphs and inlining functions.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "models/onnx/import.h"

namespace impel::onnx {
namespace {

// Of nodes, names and attribute values once functions are inlined, which can multiply them.
constexpr size_t kMostInlined = 4'000'000;

using Origin = Slot::Origin;
using Names = std::vector<std::string_view>;
using Bindings = std::map<std::string_view, const Attribute*>;

std::string label_of(const Node& node) {
  const bool by_output = node.name.empty() && !node.outputs.empty();
  return fmt::format("the {} node {}'{}'", node.op, by_output ? "that makes " : "",
                     by_output ? node.outputs[0] : node.name);
}

// Its inputs, and what its graphs take from outside themselves.
Names names_read_by(const Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& graph : attribute.graphs) {
      std::unordered_set<std::string_view> own;
      for (const ValueInfo& input : graph.inputs) own.insert(input.name);
      for (const StoredTensor& tensor : graph.initializers) own.insert(tensor.name);
      for (const Node& inner : graph.nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
      const auto read = [&](std::string_view name) {
        if (!own.contains(name)) names.push_back(name);
      };
      for (const Node& inner : graph.nodes) std::ranges::for_each(names_read_by(inner), read);
      for (const ValueInfo& output : graph.outputs) read(output.name);
    }
  }
  return names;
}

// Each after those that it reads, and otherwise as they were.
std::vector<const Node*> in_order(const std::vector<Node>& nodes) {
  std::unordered_map<std::string_view, const Node*> makers;
  for (const Node& node : nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) makers.emplace(name, &node);
    }
  }
  std::vector<const Node*> order;
  std::unordered_map<const Node*, bool> finished;
  std::vector<std::pair<const Node*, Names>> path;
  const auto enter = [&](const Node* node) {
    const auto [state, is_new] = finished.emplace(node, false);
    if (is_new) path.emplace_back(node, names_read_by(*node));
    if (!is_new && !state->second) fail("the graph has a cycle through {}", label_of(*node));
  };
  for (const Node& root : nodes) {
    for (enter(&root); !path.empty();) {
      auto& [node, waiting] = path.back();
      if (waiting.empty()) {
        finished[node] = true;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto maker = makers.find(waiting.back());
      waiting.pop_back();
      if (maker != makers.end()) enter(maker->second);
    }
  }
  return order;
}

int64_t standard_opset(const std::vector<Opset>& opsets, int64_t otherwise) {
  const auto found = std::ranges::find_if(opsets, is_standard, &Opset::domain);
  return found == opsets.end() ? otherwise : found->version;
}

template <class T>
StoredTensor listed(const std::vector<T>& values, bool is_scalar) {
  return to_stored("", Tensor(values, is_scalar ? Shape{} : Shape{std::ssize(values)}));
}

struct Scope {
  const Scope* outer = nullptr;
  int64_t opset = 0;
  const Bindings* bindings = nullptr;  // Null outside functions.
  int depth = 0;
  std::unordered_map<std::string_view, int> names;
};

class Resolver {
 public:
  explicit Resolver(Import& import) : import_(import) {
    for (const LocalFunction& function : import.model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  void resolve_main() {
    const Model& model = import_.model;
    import_.info.opset = standard_opset(model.opsets, model.opsets.empty() ? 1 : 0);
    for (const Node& node : model.graph.nodes) {
      if (node.op != "Identity") used_directly_.insert(node.inputs.begin(), node.inputs.end());
    }
    import_.main = body(model.graph, {.opset = import_.info.opset});
    if (import_.main.outputs.empty()) fail("the graph has no outputs");
    for (const int slot : import_.main.outputs) {
      import_.slots[slot].last_use = static_cast<int>(import_.steps.size());
    }
  }

 private:
  void spend(size_t amount) {
    spent_ += amount;
    if (spent_ > kMostInlined)
      fail("with its functions inlined it has over {} parts", kMostInlined);
  }

  static void name_slot(Scope& scope, std::string_view name, int slot) {
    if (name.empty() || scope.names.emplace(name, slot).second) return;
    fail("'{}' is defined twice", name);
  }

  int define(Scope& scope, std::string_view name, Slot slot = {}) {
    spend(1 + name.size() / 64);
    slot.name = name;
    import_.slots.push_back(std::move(slot));
    name_slot(scope, name, static_cast<int>(import_.slots.size()) - 1);
    return static_cast<int>(import_.slots.size()) - 1;
  }

  static std::optional<int> find(const Scope& scope, std::string_view name) {
    for (const Scope* each = &scope; each != nullptr; each = each->outer) {
      if (const auto found = each->names.find(name); found != each->names.end()) {
        return found->second;
      }
    }
    return std::nullopt;
  }

  std::vector<int> inputs_of(const Node& node, const Scope& scope) {
    std::vector<int> slots;
    for (const std::string& name : node.inputs) {
      const std::optional<int> slot = name.empty() ? kNone : find(scope, name);
      if (!slot) fail("{} reads '{}', which nothing defines", label_of(node), name);
      spend(1 + name.size() / 64);
      slots.push_back(*slot);
    }
    return slots;
  }

  Body body(const Graph& graph, Scope scope) {
    Body out;
    for (const StoredTensor& tensor : graph.initializers) {
      define(scope, tensor.name,
             {.stored = &tensor,
              .origin = scope.bindings == nullptr ? Origin::Initializer : Origin::Other});
    }
    for (const std::string& name : graph.sparse_initializers) {
      define(scope, name);
      import_.obstacles.push_back({true, fmt::format("the sparse '{}' is not supported", name)});
    }
    for (const ValueInfo& input : graph.inputs) {
      const auto stored = scope.names.find(input.name);
      if (stored == scope.names.end() || import_.slots[stored->second].stored == nullptr) {
        out.inputs.push_back(define(scope, input.name));
      } else if (scope.depth == 0) {
        import_.defaults.emplace(input.name, stored->second);
      }
    }
    add_nodes(graph.nodes, scope, out);
    for (const ValueInfo& output : graph.outputs) {
      const int slot = find(scope, output.name).value_or(kNone);
      if (slot == kNone) fail("nothing defines the output '{}'", output.name);
      out.outputs.push_back(slot);
    }
    for (const auto* values : {&graph.values, &graph.outputs, &graph.inputs}) {
      spend(values->size());
      for (const ValueInfo& value : *values) {
        const auto named = scope.names.find(value.name);
        if (named == scope.names.end() || named->second == kNone) continue;
        import_.slots[named->second].declared = &value;
      }
    }
    return out;
  }

  void add_nodes(const std::vector<Node>& nodes, Scope& scope, Body& into) {
    if (scope.depth >= kMostNesting) {
      fail("its graphs and functions are nested more than {} deep", kMostNesting);
    }
    for (const Node* written : in_order(nodes)) {
      spend(1 + written->attributes.size());
      const Node& node = *bound(*written, scope);
      const auto function = functions_.find({node.domain, node.op, node.overload});
      if (function != functions_.end()) {
        inline_call(node, *function->second, scope, into);
      } else if (!add_stored(node, scope)) {
        add_step(node, *written, scope, into);
      }
    }
  }

  // With the call's attributes in place of those that refer to them, and without its graphs.
  const Node* bound(const Node& node, const Scope& scope) {
    const auto refers = [](const Attribute& each) { return !each.refers_to.empty(); };
    if (std::ranges::none_of(node.attributes, refers)) return &node;
    if (scope.bindings == nullptr) fail("{} refers to a function's attribute", label_of(node));
    Node& copy = import_.bound_nodes.emplace_back(
        Node{node.op, node.inputs, node.outputs, {}, node.name, node.domain, node.overload});
    spend((node.op.size() + node.name.size() + node.domain.size() + node.overload.size()) / 64);
    for (const Attribute& attribute : node.attributes) {
      const auto given = scope.bindings->find(attribute.refers_to);
      if (refers(attribute) && given == scope.bindings->end()) continue;
      const Attribute& value = refers(attribute) ? *given->second : attribute;
      if (!value.graphs.empty()) {
        if (refers(attribute)) fail("{} is given a graph by its function's caller", label_of(node));
        continue;
      }
      spend(4 + value.ints.size() + value.floats.size() + attribute.name.size() / 64);
      for (const std::string& text : value.strings) spend(1 + text.size() / 64);
      copy.attributes.push_back(
          {attribute.name, value.kind, value.floats, value.ints, value.strings});
      for (const StoredTensor& tensor : value.tensors) {
        copy.attributes.back().tensors.push_back({"", tensor.type, tensor.dims, tensor.data});
      }
    }
    return &copy;
  }

  void inline_call(const Node& call, const LocalFunction& function, Scope& scope, Body& into) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size()) {
      fail("{} has more inputs or outputs than its function", label_of(call));
    }
    if (!calling_.insert(&function).second) fail("the function {} calls itself", function.name);
    spend(function.defaults.size() + function.inputs.size() + function.outputs.size());
    Bindings bindings;
    for (const Attribute& each : function.defaults) bindings[each.name] = &each;
    for (const Attribute& each : call.attributes) bindings[each.name] = &each;
    Scope inner{nullptr, standard_opset(function.opsets, scope.opset), &bindings, scope.depth + 1};
    std::vector<int> given = inputs_of(call, scope);
    given.resize(function.inputs.size(), kNone);
    for (size_t i = 0; i < given.size(); ++i) name_slot(inner, function.inputs[i], given[i]);
    add_nodes(function.nodes, inner, into);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const std::optional<int> slot = find(inner, function.outputs[i]);
      if (!slot) fail("the function {} never defines '{}'", function.name, function.outputs[i]);
      name_slot(scope, call.outputs[i], *slot);
    }
    calling_.erase(&function);
  }

  // Whether `node` only names a stored tensor, and so needs no step.
  bool add_stored(const Node& node, Scope& scope) {
    if (!is_standard(node.domain) || node.outputs.size() != 1) return false;
    if (node.op == "Identity" && scope.depth == 0 && node.inputs.size() == 1) {
      const int source = inputs_of(node, scope)[0];
      if (source == kNone || import_.slots[source].origin != Origin::Initializer) return false;
      if (!used_directly_.contains(node.inputs[0])) return false;
      const StoredTensor* stored = import_.slots[source].stored;
      if (stored->dims.empty() || !is_float(held_as(stored->type).value_or(DType::Bool)))
        return false;
      define(scope, node.outputs[0],
             {.stored = stored, .origin = Origin::Initializer, .copied_by = &node});
      return true;
    }
    if (node.op != "Constant" || node.attributes.size() != 1) return false;
    using Kind = Attribute::Kind;
    const Attribute& value = node.attributes[0];
    const auto keep = [&](StoredTensor made) {
      spend(made.data.view.size() / 8);
      return &import_.made_tensors.emplace_back(std::move(made));
    };
    const StoredTensor* stored = nullptr;
    switch (value.kind) {
      case Kind::Tensor: stored = &value.tensors.at(0); break;
      case Kind::Float:
      case Kind::Floats: stored = keep(listed(value.floats, value.kind == Kind::Float)); break;
      case Kind::Int:
      case Kind::Ints: stored = keep(listed(value.ints, value.kind == Kind::Int)); break;
      case Kind::String:
      case Kind::Strings: stored = keep({.type = Type::String}); break;
      default: return false;
    }
    const bool in_place = value.kind == Kind::Tensor && scope.bindings == nullptr;
    define(scope, node.outputs[0],
           {.stored = stored, .origin = in_place ? Origin::ConstantNode : Origin::Other});
    return true;
  }

  // The sequence between the two is then needed by nothing.
  void join_with_split(Step& step) {
    const Step* split = import_.producer(step.input(0));
    if (split == nullptr || !split->is("SplitToSequence")) return;
    const Node& node = *step.node;
    spend((node.name.size() + (node.outputs.empty() ? 0 : node.outputs[0].size())) / 64);
    step.node = &import_.bound_nodes.emplace_back(
        Node{node.op,
             {},
             node.outputs,
             {int_attribute("axis", split->int_or("axis", 0)),
              int_attribute("keepdims", split->int_or("keepdims", 1))},
             node.name});
    step.inputs = {split->input(0), split->input(1), step.input(1)};
    step.op = &kPartOfSplit;
  }

  void add_step(const Node& node, const Node& written, Scope& scope, Body& into) {
    Step step{.node = &node, .opset = scope.opset, .inputs = inputs_of(node, scope)};
    if (is_standard(node.domain)) step.op = find_op(node.op);
    if (step.is("SequenceAt")) join_with_split(step);
    const size_t first_inner = import_.steps.size();
    const auto add_body = [&](std::string_view name) {
      const Attribute* attribute = written.find(name);
      if (attribute == nullptr || attribute->graphs.empty()) {
        fail("{} has no graph '{}'", label_of(node), name);
      }
      step.bodies.push_back(
          body(attribute->graphs[0], {&scope, scope.opset, scope.bindings, scope.depth + 1}));
    };
    if (step.is("If")) std::ranges::for_each(std::array{"then_branch", "else_branch"}, add_body);
    if (step.is_any({"Loop", "Scan"})) add_body("body");

    const int id = static_cast<int>(import_.steps.size());
    const auto use = [&](const std::vector<int>& slots) {
      for (const int slot : slots) {
        if (slot != kNone) import_.slots[slot].last_use = id;
      }
    };
    use(step.inputs);
    for (const Body& inner : step.bodies) use(inner.outputs);
    // A body may run again, so what it takes from outside must last.
    for (size_t inner = first_inner; inner < import_.steps.size(); ++inner) {
      for (const int slot : import_.steps[inner].inputs) {
        if (slot != kNone && import_.slots[slot].producer < static_cast<int>(first_inner)) {
          import_.slots[slot].last_use = id;
        }
      }
    }
    for (const std::string& name : node.outputs) {
      step.outputs.push_back(name.empty() ? kNone : define(scope, name, {.producer = id}));
    }
    import_.steps.push_back(std::move(step));
    into.steps.push_back(id);
  }

  Import& import_;
  std::map<std::array<std::string_view, 3>, const LocalFunction*> functions_;
  std::set<const LocalFunction*> calling_;
  std::unordered_set<std::string_view> used_directly_;
  size_t spent_ = 0;
};

// What the walk takes for granted.
void check_arity(const Step& step) {
  const auto require = [&](bool holds) {
    if (!holds) fail("{} has the wrong number of inputs or outputs", step.label());
  };
  const size_t inputs = step.inputs.size();
  if (step.is_any({"Identity", "If"})) require(inputs == 1 && step.inputs[0] != kNone);
  if (step.is("Identity")) require(step.outputs.size() == 1);
  if (step.is_old_scan()) return;
  for (const Body& body : step.bodies) {
    if (step.is("If")) {
      require(body.inputs.empty() && body.outputs.size() == step.outputs.size());
      continue;
    }
    const bool is_loop = step.is("Loop");
    const int64_t scanned = is_loop ? 2 : step.int_or("num_scan_inputs", 0);
    const size_t made = body.outputs.size() - (is_loop ? 1 : 0);
    require(scanned > 0 && scanned <= std::ssize(step.inputs) && !body.outputs.empty());
    require(body.inputs.size() == inputs && inputs - scanned <= made &&
            step.outputs.size() <= made);
    require(std::count(step.inputs.begin() + (is_loop ? 2 : 0), step.inputs.end(), kNone) == 0);
  }
}

}  // namespace

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

bool Step::is(std::string_view name) const { return node->op == name && is_standard(node->domain); }

bool Step::is_any(std::initializer_list<std::string_view> names) const {
  return std::ranges::any_of(names, [&](std::string_view name) { return is(name); });
}

bool Step::reads_value(size_t position) const {
  return input(position) != kNone && !is_kind(Op::Kind::OfShape) &&
         !(position == 1 && is("CastLike"));
}

int64_t Step::int_or(std::string_view attribute, int64_t otherwise) const {
  const Attribute* found = node->find(attribute);
  return found == nullptr || found->ints.empty() ? otherwise : found->ints[0];
}

std::string Step::label() const { return label_of(*node); }

void resolve(Import& import) {
  try {
    Resolver(import).resolve_main();
    std::ranges::for_each(import.steps, check_arity);
  } catch (const Error& error) {
    fail("{}: is not a valid ONNX model: {}", import.source, error.what());
  }
}

}  // namespace impel::onnx
