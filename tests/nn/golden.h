// PyTorch's answers, which make_golden.py wrote, and the inputs that it gave PyTorch.
#pragma once
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "impel/nn/module.h"

namespace impel::nn {

/// Values in [-1, 1) that depend on `name` and on their position.
Tensor pattern(const std::string& name, const Shape& shape);
Tensor pattern_labels(const std::string& name, int64_t count, int classes);

/// Sets each parameter to the pattern of its name.
void fill(Module& module);

/// The stored entries whose names start with `prefix`, without it.
NamedTensors golden_entries(const std::string& prefix);

/// Every element is within `absolute` + `relative` * |expected|.
testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double absolute = 1e-5,
                              double relative = 0);

/// As `near`, for the stored sample of at most 64 evenly spaced elements.
testing::AssertionResult matches_golden(const Tensor& actual, const std::string& name,
                                        double absolute = 1e-5, double relative = 0);

std::vector<std::string> names_of(const NamedVariables& variables);

/// Matches a function that throws `E` with `text` in its message.
template <class E = Error>
auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

}  // namespace impel::nn
