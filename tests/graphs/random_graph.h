// Seeded random graphs whose values stay well conditioned, so that tolerances can be tight.
#pragma once
#include <fmt/core.h>

#include <string>

#include "impel/function.h"
#include "impel/functional.h"

namespace impel::test {

using Args = const Tensors&;
using Op = std::function<Tensor(Args)>;

/// How a step's result depends on its operands.
enum class Effect : uint8_t {
  Moves,    ///< It only selects or rearranges, so every device gives the same bits.
  Rounds,   ///< It is smooth.
  Selects,  ///< It moves, but linear pieces meet at kinks or jumps, whose side rounding may decide.
};

/// A list of f32 values, each a leaf or an op on earlier ones. Values are known by position.
class RandomGraph {
 public:
  /// If the graph is to run on other leaves than `leaves()`, it must be `continuous`.
  RandomGraph(uint64_t seed, bool continuous);

  /// The value of every step, given the leaves.
  [[nodiscard]] Tensors values(Args leaves) const;
  [[nodiscard]] const Tensors& leaves() const { return leaves_; }
  /// The values that nothing uses, and a few others, which may be leaves or repeated.
  [[nodiscard]] const std::vector<int>& outputs() const { return outputs_; }
  [[nodiscard]] const std::string& recipe() const { return recipe_; }

  // What rules build with.

  /// From [0, `count`).
  int draw(int64_t count);
  bool one_in(int count) { return draw(count) == 0; }
  template <class T>
  T choose(std::initializer_list<T> options) {
    return options.begin()[draw(std::ssize(options))];
  }

  [[nodiscard]] int size() const { return static_cast<int>(steps_.size()); }
  [[nodiscard]] Shape shape(int value) const { return steps_[value].sample.shape(); }
  /// Whether every device holds the same bits for `value`.
  [[nodiscard]] bool exact(int value) const { return steps_[value].exact; }
  [[nodiscard]] bool continuous() const { return continuous_; }

  int leaf(const Shape& shape, double bound = 2);
  /// A value of this shape: an old one if there is any, most of the time, or else a leaf.
  int shaped(const Shape& shape);
  /// `text` has a {} for each operand. Returns the new value, or the first operand if the step
  /// would be too large or too near a kink.
  int add(const std::string& text, Effect effect, const std::vector<int>& operands, const Op& op);

 private:
  struct Step {
    std::vector<int> operands;
    Op op;          ///< Empty for a leaf.
    Tensor sample;  ///< Its value for `leaves_`.
    bool exact = false;
  };

  int append(const std::string& text, Step step);
  bool is_near_a_kink(const Op& op, Args operands);
  void choose_outputs();

  uint64_t seed_;
  uint64_t draws_ = 0;
  bool continuous_;
  int64_t most_elements_ = 4000;
  std::vector<Step> steps_;
  Tensors leaves_;
  std::vector<int> outputs_;
  std::string recipe_;
};

/// Adds one or two ops that use `value`, or none if the rule that it drew does not fit.
void apply_random_rule(RandomGraph& graph, int value);

}  // namespace impel::test
