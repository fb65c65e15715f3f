#include "jobs/commands/sweep/draws.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/random_bits.h"

namespace impel::sweep {
namespace {

// `chance` is from [0, 1).
std::string value_at(const SweepAxis& axis, double chance) {
  if (!axis.choices.empty()) return axis.choices[static_cast<size_t>(chance * axis.choices.size())];
  const double high = axis.high + (axis.is_whole ? 1 : 0);
  const double value = axis.is_logarithmic ? axis.low * std::pow(high / axis.low, chance)
                                           : std::lerp(axis.low, high, chance);
  if (axis.is_whole) return fmt::format("{:.0f}", std::min(std::floor(value), axis.high));
  // Three figures are easier to read, unless they leave the range.
  const std::string text = fmt::format("{:.3g}", value);
  const double rounded = std::strtod(text.c_str(), nullptr);
  return rounded >= axis.low && rounded <= axis.high ? text : fmt::format("{}", value);
}

// The root of x^(dimensions + 1) = x + 1. No ratio of its first powers is near a simple fraction.
double golden_ratio(size_t dimensions) {
  double root = 2;
  for (int i = 0; i < 64; ++i) root = std::pow(1 + root, 1 / static_cast<double>(dimensions + 1));
  return root;
}

}  // namespace

void check_axes(const std::vector<SweepAxis>& axes) {
  std::set<std::string> names;
  for (const auto& [name, choices, low, high, is_logarithmic, is_whole] : axes) {
    if (!names.insert(name).second) fail("'{}' is varied twice", name);
    if (!choices.empty()) continue;
    if (!(low < high) || !std::isfinite(high - low))
      fail("'{}' must go from a lower number to a higher, not from {} to {}", name, low, high);
    if (is_logarithmic && low <= 0)
      fail("'{}' is drawn by its logarithm, so it must start above 0", name);
    if (is_whole && (low != std::floor(low) || high != std::floor(high)))
      fail("'{}' takes whole numbers", name);
  }
}

std::vector<SweepAxis> usual_axes(double learning_rate, int64_t batch_size) {
  SweepAxis batches{"batch-size"};
  for (const int64_t size : {batch_size / 4, batch_size / 2, batch_size, batch_size * 2}) {
    if (size > 1) batches.choices.push_back(std::to_string(size));
  }
  return {{"lr", {}, learning_rate / 5, learning_rate * 5, true},
          {"weight-decay", {}, 1e-3, 1, true},
          batches};
}

// Each axis goes round [0, 1) in strides of its own, from a random start. That fills the space
// evenly, where a few dozen independent draws would cluster in some parts and miss others.
std::vector<TrialSettings> draw(const std::vector<SweepAxis>& axes, int64_t count, uint64_t seed) {
  constexpr int64_t kTriesForEach = 100;
  const double ratio = golden_ratio(axes.size());
  std::vector<TrialSettings> drawn;
  std::set<TrialSettings> seen;
  for (int64_t turn = 0; std::ssize(drawn) < count && turn < kTriesForEach * count; ++turn) {
    TrialSettings settings;
    double stride = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      stride /= ratio;
      const double start = static_cast<double>(random_bits(seed, i) >> 11) * 0x1p-53;
      settings[axes[i].name] =
          value_at(axes[i], std::fmod(start + static_cast<double>(turn) * stride, 1));
    }
    if (seen.insert(settings).second) drawn.push_back(std::move(settings));
  }
  return drawn;
}

}  // namespace impel::sweep
