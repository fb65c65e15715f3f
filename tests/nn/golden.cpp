#include "nn/golden.h"

#include <cmath>

#include "impel/ops.h"
#include "impel/safetensors.h"

namespace impel::nn {
namespace {

const NamedTensors& golden() {
  static const NamedTensors entries = load_safetensors("nn/golden.safetensors").tensors;
  return entries;
}

testing::AssertionResult all_near(const std::vector<float>& actual,
                                  const std::vector<float>& expected, double absolute,
                                  double relative) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= absolute + relative * std::abs(expected[i])) continue;
    return testing::AssertionFailure()
           << "at " << i << ": " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace

Tensor pattern(const std::string& name, const Shape& shape) {
  uint32_t seed = 0;
  for (const char letter : name) seed = seed * 31 + letter;
  std::vector<float> values(shape.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = i + (uint64_t{seed} << 32);
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15;
    values[i] = static_cast<float>(bits >> 40) * 0x1p-23F - 1;
  }
  return {values, shape};
}

Tensor pattern_labels(const std::string& name, int64_t count, int classes) {
  return cast((pattern(name, {count}) + 1) * (classes / 2.0), DType::I64);
}

void fill(Module& module) {
  for (auto& [name, variable] : module.parameters()) {
    const int64_t fan_in = variable.shape().elements() / variable.shape()[0];
    variable.assign(pattern(name, variable.shape()) / std::sqrt(fan_in));
  }
}

NamedTensors golden_entries(const std::string& prefix) {
  NamedTensors entries;
  for (const auto& [name, value] : golden()) {
    if (name.starts_with(prefix)) entries.emplace(name.substr(prefix.size()), value);
  }
  return entries;
}

testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double absolute,
                              double relative) {
  if (actual.type() != expected.type()) {
    return testing::AssertionFailure()
           << to_string(actual.type()) << ", not " << to_string(expected.type());
  }
  return all_near(actual.to_vector(), expected.to_vector(), absolute, relative);
}

testing::AssertionResult matches_golden(const Tensor& actual, const std::string& name,
                                        double absolute, double relative) {
  const std::vector<float> values = actual.to_vector();
  std::vector<float> sample;
  for (size_t i = 0; i < values.size(); i += (values.size() + 63) / 64) sample.push_back(values[i]);
  return all_near(sample, golden().at(name).to_vector(), absolute, relative) << " in " << name;
}

std::vector<std::string> names_of(const NamedVariables& variables) {
  std::vector<std::string> names;
  for (const NamedVariable& named : variables) names.push_back(named.name);
  return names;
}

}  // namespace impel::nn
