#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "backends/cpu/backend.h"
#include "backends/cpu/rates.h"
#include "backends/cpu/simd/dispatch.h"
#include "backends/reference/backend.h"
#include "base/fail.h"
#include "base/machine.h"
#include "tensor/evaluate.h"

namespace impel {
namespace {

// Beyond any machine, and few enough that the threads can still be started.
constexpr int kMostThreads = 1024;

Device& thread_device() {
  thread_local Device device = Device::cpu();
  return device;
}

}  // namespace

Device Device::cpu(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    fail("the number of threads must be from 1 to {}, or 0 for all cores, not {}", kMostThreads,
         threads);
  }
  return {Kind::Cpu, threads == 0 ? usable_cores() : threads};
}

Device Device::reference() { return {Kind::Reference, 1}; }

Device Device::parse(std::string_view name, int threads) {
  std::string kind(name.substr(0, name.find(':')));
  for (char& letter : kind) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (kind == "cuda" || kind == "opencl") {
    fail("the device '{}' cannot be used: this build of Impel runs on the CPU only", name);
  }
  if (kind.size() == name.size()) {
    if (kind == "auto" || kind == "cpu") return cpu(threads);
    if (kind == "reference") return reference();
  }
  fail("there is no device '{}'; choose auto, cpu or reference", name);
}

std::string Device::name() const { return kind_ == Kind::Cpu ? "cpu" : "reference"; }

Device default_device() { return thread_device(); }

UseDevice::UseDevice(Device device) : previous_(std::exchange(thread_device(), device)) {}

UseDevice::~UseDevice() { thread_device() = previous_; }

DeviceInfo describe(const Device& device) {
  const std::string method = device.kind() == Device::Kind::Cpu ? cpu::simd_target() : "f64 loops";
  return {.name = device.name(),
          .description = fmt::format("{} ({})", processor_name(), method),
          .threads = device.threads(),
          .memory_bytes = usable_memory()};
}

std::vector<DeviceInfo> list_devices() { return {describe(Device::cpu())}; }

DeviceRates measure_rates(const Device& device) { return cpu::measure_rates(device.threads()); }

std::unique_ptr<runtime::Backend> detail::backend_for(const Device& device) {
  if (device.kind() == Device::Kind::Reference) return reference::make_backend();
  return cpu::make_backend(device.threads());
}

}  // namespace impel
