// A model with its names resolved and its functions inlined, ready to be walked.
#pragma once
#include <deque>
#include <map>
#include <mutex>

#include "impel/nn/layers.h"
#include "impel/onnx.h"
#include "models/onnx/call.h"

namespace impel::onnx {

/// No slot, or no step.
inline constexpr int kNone = -1;

/// A value of the graph, or of any graph inside it.
struct Slot {
  enum class Role : uint8_t { Computed, Constant, Parameter, Statistic };
  /// What is `Other`, such as part of a function, has no place of its own to be written back to.
  enum class Origin : uint8_t { Other, Initializer, ConstantNode };

  std::string name;
  std::string alias;  ///< For a weight that the exporter renamed, what PyTorch called it.
  Role role = Role::Computed;
  const StoredTensor* stored = nullptr;  ///< Unless it is computed.
  Origin origin = Origin::Other;
  /// Exporters store equal weights once, and give the others through `Identity`: that node.
  const Node* copied_by = nullptr;
  const ValueInfo* declared = nullptr;
  std::vector<int> readers;  ///< The steps that are needed and read its values, once for each time.
  bool varies = false;       ///< Whether it depends on the values of the inputs, or on chance.
  int producer = kNone;
  int last_use = kNone;  ///< The last step that may read it.

  Tensor constant;
  Variable variable;      ///< In f32, whatever is stored.
  bool replaced = false;  ///< Whether it is not what is stored, even if it was never assigned.
};

struct Body {
  std::vector<int> inputs;
  std::vector<int> steps;
  std::vector<int> outputs;
};

/// One use of a node.
struct Step {
  const Node* node = nullptr;
  const Op* op = nullptr;  ///< Null for control flow, `Identity` and what Impel lacks.
  int64_t opset = 0;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Body> bodies;  ///< `If` has two, with the one for true first.
  bool needed = false;       ///< Whether the model's outputs depend on it.

  /// Whether it is that standard op.
  [[nodiscard]] bool is(std::string_view name) const;
  [[nodiscard]] bool is_any(std::initializer_list<std::string_view> names) const;
  [[nodiscard]] bool is_kind(Op::Kind kind) const { return op != nullptr && op->kind == kind; }
  /// Before opset 9, `Scan` had a batch axis, and Impel lacks that form.
  [[nodiscard]] bool is_old_scan() const { return is("Scan") && opset < 9; }
  /// `kNone` for one that is left out.
  [[nodiscard]] int input(size_t position) const {
    return position < inputs.size() ? inputs[position] : kNone;
  }
  /// False for an input of which only the type or the shape matters.
  [[nodiscard]] bool reads_value(size_t position) const;
  [[nodiscard]] int64_t int_or(std::string_view attribute, int64_t otherwise) const;
  /// "the Conv node 'stem'".
  [[nodiscard]] std::string label() const;
};

/// The update of one weight by LoRA.
struct Adapter {
  std::string layer;
  nn::LowRankUpdate update;
  bool in_first = true;  ///< Whether the weight is [in, out].
};

struct Import {
  std::string source;  ///< For messages.
  OnnxOptions options;
  Model model;
  // What the steps and slots point to that is not in `model`.
  std::deque<Node> bound_nodes;
  std::deque<StoredTensor> made_tensors;

  std::vector<Slot> slots;
  /// Each comes after those that it depends on, and after those of its bodies.
  std::vector<Step> steps;
  Body main;
  std::map<std::string, int> defaults;  ///< The inputs that have an initializer.

  OnnxInfo info;
  std::vector<OnnxObstacle> obstacles;  ///< Those that show without any shapes.

  std::map<int, Adapter> adapters;  ///< By the weight's slot.
  Switch frozen_statistics;

  /// What `OnnxModel::run` has compiled.
  struct Runner {
    std::vector<std::string> names;
    bool training;
    CompileOptions options;
    Compiled<Tensors> function;
  };
  std::vector<Runner> runners;
  std::mutex mutex;  ///< For `runners`.

  /// The step that makes `slot`, or null.
  [[nodiscard]] const Step* producer(int slot) const {
    return slot == kNone || slots[slot].producer == kNone ? nullptr : &steps[slots[slot].producer];
  }
};

/// Fills in the slots and the steps. Throws `Error` for a cycle, an undefined name and the like.
void resolve(Import& import);

/// Decides which stored tensors are parameters, and fills in `info` and `obstacles`.
void survey(Import& import);

/// What `survey` finds of each slot.
struct Reach {
  std::vector<bool> varies;      ///< It depends on the values of the inputs, or on chance.
  std::vector<bool> structural;  ///< It decides a shape or the flow of control.
  std::vector<bool> learnable;   ///< A gradient reaches it.
};

/// Gives each stored tensor that is needed its role, and its constant or its variable.
void choose_parameters(Import& import, const Reach& reach);

/// The matrix that a `Gemm` or a `MatMul` multiplies by, if it is stored, or stored transposed.
struct Weight {
  int slot;
  bool in_first;  ///< Whether it is stored as [in, out].
};
[[nodiscard]] std::optional<Weight> weight_of(const Import& import, const Step& step);

/// The model as it was read, with `weights` for the tensors that have changed.
[[nodiscard]] Model with_weights(const Import& import, const nn::NamedTensors& weights);

[[nodiscard]] OnnxPort port_of(const ValueInfo& value);
[[nodiscard]] bool is_standard(std::string_view domain);

}  // namespace impel::onnx
