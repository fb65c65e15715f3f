// The thread's state while a function is being compiled or differentiated.
#pragma once
#include <unordered_map>

#include "tensor/access.h"

namespace impel::detail {

/// Records what a function does to variables while `compile` calls it.
class Trace {
 public:
  struct Use {
    VariablePtr variable;
    ir::Value input;    ///< Its value when the program starts.
    ir::Value current;  ///< And after the assignments so far.
    int64_t draws = 0;  ///< For a generator's step: the draws made since it was last assigned.
  };

  /// Switches, each with a setting.
  using Switches = std::unordered_map<std::shared_ptr<bool>, bool>;

  Trace();
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// This thread's, or null.
  [[nodiscard]] static Trace* active();

  Use& use(const VariablePtr& variable);
  [[nodiscard]] bool has_used(const VariablePtr& variable) const {
    return positions_.contains(variable.get());
  }
  void note_read(const std::shared_ptr<bool>& flag);
  void note_set(const std::shared_ptr<bool>& flag, bool on) { outcomes_[flag] = on; }

  /// In the order first used.
  [[nodiscard]] std::vector<Use>& uses() { return uses_; }
  /// The settings that the function found and relied on.
  [[nodiscard]] const Switches& guards() const { return guards_; }
  /// The settings that it left.
  [[nodiscard]] const Switches& outcomes() const { return outcomes_; }

 private:
  Trace* outer_;
  ir::PhaseScope phase_{ir::Phase::Forward};
  std::vector<Use> uses_;
  std::unordered_map<const VariableState*, size_t> positions_;
  Switches guards_;
  Switches outcomes_;
};

/// Stands marks in for variables while `value_and_grad` calls a function.
class GradientScope {
 public:
  GradientScope();
  ~GradientScope();
  GradientScope(const GradientScope&) = delete;
  GradientScope& operator=(const GradientScope&) = delete;

  [[nodiscard]] static bool active();

  /// What reading `variable` gives, or nothing if no scope has marked it.
  [[nodiscard]] static ir::Value mark_of(const VariableState& variable);
  /// For when it is assigned: later reads are of another value.
  static void forget(const VariableState& variable);

  /// Its mark in this scope, made on first asking.
  ir::Value mark(const Variable& variable);

 private:
  GradientScope* outer_;
  std::unordered_map<const VariableState*, ir::Value> marks_;
};

}  // namespace impel::detail
