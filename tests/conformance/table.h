// The conformance table. A new op adds rows; a new back end adds none.
#pragma once
#include <fmt/core.h>

#include <iosfwd>
#include <string>

#include "impel/function.h"
#include "impel/functional.h"
#include "support/inputs.h"

namespace impel::test {

using Args = const Tensors&;
using Flags = unsigned;

// What is asked of a row's results. By default, and of gradients, it is `summed`.
inline constexpr Flags kExact = 1U << 0;
inline constexpr Flags kLastPlaces = 1U << 1;
inline constexpr Flags kPointwise = 1U << 2;
inline constexpr Flags kSignedZeros = 1U << 3;

// The types that it runs in. By default, f32, bf16 and f16.
inline constexpr Flags kIntegers = 1U << 4;  ///< Also u8, i8, i32 and i64.
inline constexpr Flags kBools = 1U << 5;     ///< Also bool.
inline constexpr Flags kOneType = 1U << 6;   ///< Only f32, or the types that its inputs fix.
inline constexpr Flags kAnyType = kIntegers | kBools;

/// Results alone are checked: PyTorch defines no gradient at NaN or an infinity.
inline constexpr Flags kNoGradient = 1U << 7;
/// The gradient is a convention, as at a tie, which finite differences cannot confirm.
inline constexpr Flags kNotSmooth = 1U << 8;

/// golden/make_ops.py has a row of the same name, for f32.
inline constexpr Flags kGolden = 1U << 9;
/// It has one for u8 and i64 as well.
inline constexpr Flags kGoldenIntegers = 1U << 10 | kGolden | kIntegers;

struct Case {
  std::string name;
  std::vector<Input> inputs;
  Function function;
  Flags flags = 0;

  [[nodiscard]] bool has(Flags wanted) const { return (flags & wanted) == wanted; }
};

class Table {
 public:
  void add(std::string name, Flags flags, std::vector<Input> inputs, Function function);
  void add(std::string name, Flags flags, std::vector<Input> inputs,
           std::function<Tensor(Args)> function);

  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }

 private:
  std::vector<Case> cases_;
};

void add_elementwise(Table& table);
void add_reductions(Table& table);
void add_rearranging(Table& table);
void add_products(Table& table);
void add_layers(Table& table);
void add_images(Table& table);
void add_fusions(Table& table);

/// Every row, or those that `keep` accepts.
std::vector<Case> cases(bool (*keep)(const Case&) = nullptr);

/// The row's name, in the letters that GoogleTest allows.
std::string test_name(const Case& row);
std::ostream& operator<<(std::ostream& out, const Case& row);

/// The positions of the tensors that are floats.
std::vector<size_t> float_positions(Args tensors);
Tensors pick(Args tensors, const std::vector<size_t>& positions);
/// `tensors`, with `others` at `positions`.
Tensors replace(Tensors tensors, const std::vector<size_t>& positions, Args others);

/// Seeded f32 weights for the float tensors among `results`. Every float type holds them exactly.
Tensors weights_for(Args results);
Tensor weighted_sum(Args results, Args weights);

/// The row's results, then the gradients of their `weighted_sum` by each float input.
Tensors results_and_gradients(const Case& row, Args inputs, Args weights);

/// Whether the row, given these, has gradients to check.
bool has_gradients(const Case& row, Args inputs, Args results);

}  // namespace impel::test
