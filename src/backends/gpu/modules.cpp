#include "backends/gpu/modules.h"

#include <map>

#include "backends/gpu/device.h"
#include "base/fail.h"
#include "base/modules.h"

namespace impel::gpu {
namespace {

struct Opened {
  std::mutex mutex;
  std::map<std::string, Device> devices;
};

// Never destroyed, since tensors in other statics may hold their blocks.
Opened& opened() {
  static auto* all = new Opened;
  return *all;
}

const ModuleTable& table_of(std::string_view module) {
  const ModuleAdvice advice =
      module == "cuda"
          ? ModuleAdvice{"libfmt", "what scripts/setup-cuda installs"}
          : ModuleAdvice{"the OpenCL loader (ocl-icd-libopencl1)", "ocl-icd-opencl-dev"};
  const auto& table =
      *static_cast<const ModuleTable*>(load_module(module, runtime::kModuleSymbol, advice));
  if (table.version != runtime::kModuleVersion) {
    fail("libimpel_{}.so is of version {}, and this Impel needs {}; install the two together",
         module, table.version, runtime::kModuleVersion);
  }
  return table;
}

int count_in(const ModuleTable& table) {
  int count = 0;
  if (const runtime::Problem problem = table.count_devices(&count)) fail("{}", problem);
  return count;
}

template <class Use>
decltype(auto) with_device(std::string_view module, int index, Use use) try {
  const ModuleTable& table = table_of(module);
  const int count = count_in(table);
  if (index < 0 || index >= count) fail("the last device is {}:{}", module, count - 1);
  return use(table);
} catch (const Error& error) {
  fail("the device '{}:{}' cannot be used: {}", module, index, error.what());
}

}  // namespace

int count_devices(std::string_view module) try {
  return count_in(table_of(module));
} catch (const Error&) {
  return 0;
}

bool is_open(std::string_view module, int index) {
  const std::lock_guard lock(opened().mutex);
  return opened().devices.contains(fmt::format("{}:{}", module, index));
}

runtime::DeviceFacts facts_of(std::string_view module, int index) {
  return with_device(module, index,
                     [&](const ModuleTable& table) { return facts_of(table, index); });
}

Device& open_device(std::string_view module, int index) {
  const std::lock_guard lock(opened().mutex);
  std::map<std::string, Device>& devices = opened().devices;
  const std::string name = fmt::format("{}:{}", module, index);
  if (const auto known = devices.find(name); known != devices.end()) return known->second;
  return with_device(module, index, [&](const ModuleTable& table) -> Device& {
    return devices.try_emplace(name, name, table, index).first->second;
  });
}

}  // namespace impel::gpu
