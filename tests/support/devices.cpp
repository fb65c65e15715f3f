#include "support/devices.h"

#include <cstdlib>

#include "backends/cpu/simd/dispatch.h"

namespace impel::test {

TestDevice reference_device() { return {"reference", Device::reference(), ""}; }

std::vector<TestDevice> devices_under_test() {
  if (const char* name = std::getenv("IMPEL_TEST_DEVICE"))
    return {{"chosen", Device::parse(name), ""}};
  std::vector<TestDevice> devices;
  for (const std::string& target : cpu::simd_targets()) {
    devices.push_back({target + "_1_thread", Device::cpu(1), target});
    // Three threads divide few sizes evenly.
    devices.push_back({target + "_3_threads", Device::cpu(3), target});
  }
  return devices;
}

UseTestDevice::UseTestDevice(const TestDevice& device) : use_(device.device) {
  cpu::use_simd_target(device.simd_target);
}

UseTestDevice::~UseTestDevice() { cpu::use_simd_target(""); }

Tensors run_on(const TestDevice& device, const Function& function, const Tensors& arguments) {
  const UseTestDevice use(device);
  Tensors results = compile(function)(arguments);
  eval(results);
  return results;
}

}  // namespace impel::test
