#include "graphs/random_graph.h"

#include <algorithm>
#include <cmath>

#include "base/random_bits.h"
#include "impel/device.h"
#include "support/compare.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

constexpr int kMostAxes = 5;

double largest(const Tensor& x) {
  double most = 0;
  for (const double value : values_of(x)) most = std::max(most, std::abs(value));
  return most;
}

Tensor computed(const Tensor& x) { return Tensor::from_bytes(x.type(), x.bytes()); }

std::string with_operands(std::string text, const std::vector<int>& operands) {
  for (const int operand : operands) text.replace(text.find("{}"), 2, fmt::format("v{}", operand));
  return text;
}

}  // namespace

RandomGraph::RandomGraph(uint64_t seed, bool continuous) : seed_(seed), continuous_(continuous) {
  const UseDevice use(Device::reference());
  // Few distinct sizes, so that axes are often equal and a mixed-up one still fits.
  const int64_t a = choose({2, 3, 4, 5});
  const int64_t b = choose({3, 4, 6, 9});
  const int64_t c = choose({8, 16, 17, 32, 33});
  Shape first = choose<Shape>(
      {{c, c}, {b, c}, {a, b, b}, {a, b, c}, {a, a, a, a}, {a, b, 6, 6}, {2, c, b, a}, {a, 259}});
  // A few are large enough for threads, and short, since the reference is slow.
  const bool large = one_in(32);
  if (large) {
    most_elements_ = 60'000;
    const int axis = draw(first.rank());
    first = first.with_dim(axis, first[axis] * (30'000 / first.elements()));
  }
  leaf(first);

  const int ops = 5 + draw(large ? 8 : 36);
  while (size() - std::ssize(leaves_) < ops) {
    // Mostly the newest, for long chains; otherwise any, for shared values.
    apply_random_rule(*this, one_in(4) ? draw(size()) : size() - 1);
  }
  choose_outputs();
}

Tensors RandomGraph::values(Args leaves) const {
  Tensors values;
  size_t next_leaf = 0;
  for (const Step& step : steps_) {
    Tensors operands;
    for (const int operand : step.operands) operands.push_back(values[operand]);
    values.push_back(step.op ? step.op(operands) : leaves[next_leaf++]);
  }
  return values;
}

int RandomGraph::draw(int64_t count) {
  return static_cast<int>(random_bits(seed_, draws_++) % static_cast<uint64_t>(count));
}

int RandomGraph::leaf(const Shape& shape, double bound) {
  leaves_.push_back(make(real(shape, -bound, bound), random_bits(seed_, draws_++)));
  return append(fmt::format("leaf within {:.3g}", bound),
                {.sample = leaves_.back(), .exact = true});
}

int RandomGraph::shaped(const Shape& wanted) {
  std::vector<int> fitting;
  for (int value = 0; value < size(); ++value) {
    if (shape(value) == wanted) fitting.push_back(value);
  }
  return fitting.empty() || one_in(4) ? leaf(wanted) : fitting[draw(std::ssize(fitting))];
}

int RandomGraph::add(const std::string& text, Effect effect, const std::vector<int>& operands,
                     const Op& op) {
  Tensors samples;
  for (const int operand : operands) samples.push_back(steps_[operand].sample);
  const bool from_exact =
      std::ranges::all_of(operands, [this](int operand) { return exact(operand); });
  const Tensor result = op(samples);
  if (result.elements() > most_elements_ || result.rank() > kMostAxes) return operands.front();
  if (effect == Effect::Selects && !from_exact && is_near_a_kink(op, samples))
    return operands.front();
  const bool is_exact = from_exact && effect != Effect::Rounds;
  const double most = largest(result);
  if (most <= 4)
    return append(with_operands(text, operands), {operands, op, computed(result), is_exact});

  // A power of two brings it back into range, and leaves an exact value exact.
  const double factor = std::exp2(1 - std::ceil(std::log2(most)));
  const Op scaled = [op, factor](Args x) { return op(x) * factor; };
  return append(fmt::format("({}) * {}", with_operands(text, operands), factor),
                {operands, scaled, computed(scaled(samples)), is_exact});
}

int RandomGraph::append(const std::string& text, Step step) {
  recipe_ += fmt::format("  v{} = {}  // {}\n", size(), text, to_string(step.sample.shape()));
  steps_.push_back(std::move(step));
  return size() - 1;
}

/// Within a linear piece the second difference is zero.
bool RandomGraph::is_near_a_kink(const Op& op, Args operands) {
  Tensors above;
  Tensors below;
  for (const Tensor& x : operands) {
    const Tensor nudge = make(real(x.shape(), -1e-4, 1e-4), draws_++);
    above.push_back(x + nudge);
    below.push_back(x - nudge);
  }
  return largest(op(above) + op(below) - 2 * op(operands)) > 1e-11;
}

void RandomGraph::choose_outputs() {
  std::vector<bool> used(steps_.size());
  for (const Step& step : steps_) {
    for (const int operand : step.operands) used[operand] = true;
  }
  for (int value = 0; value < size(); ++value) {
    if (!used[value]) outputs_.push_back(value);
  }
  while (one_in(2)) outputs_.push_back(one_in(4) ? outputs_.back() : draw(size()));
  recipe_ += "  outputs:";
  for (const int output : outputs_) recipe_ += fmt::format(" v{}", output);
  recipe_ += "\n";
}

}  // namespace impel::test
