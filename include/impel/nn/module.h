#pragma once
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "impel/variable.h"

namespace impel::nn {

struct NamedVariable {
  std::string name;  ///< Dotted, as in PyTorch: "blocks.0.attention.out_proj.weight".
  Variable variable;
};

using NamedVariables = std::vector<NamedVariable>;
using NamedTensors = std::map<std::string, Tensor>;

struct LoadOptions {
  bool allow_missing = false;  ///< A variable with no entry keeps its value.
  bool allow_extra = false;    ///< An entry with no variable is passed over.
};

struct LoadReport {
  std::vector<std::string> missing;
  std::vector<std::string> extra;
};

/// The present values, which later steps leave alone.
[[nodiscard]] NamedTensors values_of(const NamedVariables& variables);

/// Gives each variable the entry of its name, converting one float type to another.
///
/// A variable listed under several names needs an entry for one of them; if it has more, they must
/// be equal. Throws `Error`, with nothing changed, for a missing, extra or misshapen entry.
LoadReport load_values(const NamedVariables& variables, const NamedTensors& entries,
                       const LoadOptions& options = {});

class Module;

/// What `Module::visit` tells of a module's own members. An undefined variable is passed over.
class Visitor {
 public:
  /// Something to learn.
  virtual void parameter(std::string_view name, Variable& variable) = 0;
  /// Something to save but not to learn, such as a running mean.
  virtual void buffer(std::string_view name, Variable& variable) = 0;
  /// With an empty `name`, the child's members are named as if they were its parent's.
  virtual void child(std::string_view name, Module& module) = 0;

  /// Children called "`name`.0", "`name`.1" and so on.
  template <std::derived_from<Module> M>
  void children(std::string_view name, std::vector<M>& modules) {
    for (size_t i = 0; i < modules.size(); ++i) {
      child(std::string(name) + "." + std::to_string(i), modules[i]);
    }
  }

 protected:
  ~Visitor() = default;
};

/// A model, or a part of one. It names its members in `visit`, and all else follows from that.
///
/// A module may be moved but not copied. Making one allocates no memory for its weights. To tie
/// two weights, assign one `Variable` handle to the other: `head.weight = embedding.weight`.
class Module {
 public:
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  virtual ~Module() = default;

  /// Names each parameter, buffer and child, and does nothing else.
  virtual void visit(Visitor& visitor) = 0;

  /// Frozen or not, in the order of `visit`. A tied weight is listed once, by its first name.
  [[nodiscard]] NamedVariables parameters() const;
  /// The parameters that are not frozen, for `value_and_grad`.
  [[nodiscard]] Variables trainable() const;
  /// The elements in all the parameters.
  [[nodiscard]] int64_t parameter_count() const;

  /// All that there is to save: parameters and buffers, each once.
  [[nodiscard]] NamedVariables state() const;
  /// As `load_values`. A tied weight may come under any of its names.
  LoadReport load_state(const NamedTensors& entries, const LoadOptions& options = {});

  /// Keeps from training the parameters that `pattern` names, itself or through a module that holds
  /// them: "encoder", "blocks.[0-3]", "*.bias". Throws `Error` if it names none.
  void freeze(std::string_view pattern = "*");
  void unfreeze(std::string_view pattern = "*");

  /// Whether dropout and batch norm behave as in training, which at first they do.
  [[nodiscard]] bool training() const { return training_.get(); }
  /// Sets the mode here and in all below. A compiled function keeps a program for each mode.
  void set_training(bool training);

 private:
  Switch training_{true};
};

/// A module from one tensor to another, which is what `Sequential` chains.
class Layer : public Module {
 public:
  [[nodiscard]] virtual Tensor forward(const Tensor& x) const = 0;
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return forward(x); }
};

}  // namespace impel::nn
