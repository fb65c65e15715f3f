// The devices that are held to the reference.
#pragma once
#include <string>
#include <vector>

#include "impel/compile.h"

namespace impel::test {

struct TestDevice {
  std::string name;
  Device device;
  std::string simd_target;  ///< Empty for the best, and for what is not a CPU.
};

TestDevice reference_device();

/// The CPU on each SIMD target, or else the one device that IMPEL_TEST_DEVICE names.
std::vector<TestDevice> devices_under_test();

/// Makes `device` the default, with its SIMD target, until the end of the scope.
class UseTestDevice {
 public:
  explicit UseTestDevice(const TestDevice& device);
  ~UseTestDevice();
  UseTestDevice(const UseTestDevice&) = delete;
  UseTestDevice& operator=(const UseTestDevice&) = delete;

 private:
  UseDevice use_;
};

/// Compiles `function` afresh and runs it once.
Tensors run_on(const TestDevice& device, const Function& function, const Tensors& arguments);

}  // namespace impel::test
