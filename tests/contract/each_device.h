#pragma once
#include <gtest/gtest.h>

#include "support/devices.h"

namespace impel::test {

inline void PrintTo(const TestDevice& device, std::ostream* out) { *out << device.name; }

/// A fixture whose tests run once with each device as the default, the reference included.
class EachDevice : public testing::TestWithParam<TestDevice> {
 protected:
  [[nodiscard]] Tensors run(const Function& function, const Tensors& arguments) const {
    return compile(function)(arguments);
  }

 private:
  UseTestDevice use_{GetParam()};
};

inline std::vector<TestDevice> every_device() {
  std::vector<TestDevice> devices = devices_under_test();
  devices.push_back(reference_device());
  return devices;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define IMPEL_TEST_ON_EACH_DEVICE(Suite)                                      \
  class Suite : public EachDevice {};                                         \
  INSTANTIATE_TEST_SUITE_P(Devices, Suite, testing::ValuesIn(every_device()), \
                           [](const auto& test) { return test.param.name; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace impel::test
