#include "backends/gpu/device.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/format.h"
#include "base/modules.h"

namespace impel::gpu {
namespace {

const runtime::ModuleTable& opencl_module() {
  static const auto* table =
      static_cast<const runtime::ModuleTable*>(load_module("opencl", runtime::kModuleSymbol));
  if (table->version != runtime::kModuleVersion) {
    fail("its module is of version {}, and this Impel needs {}", table->version,
         runtime::kModuleVersion);
  }
  return *table;
}

}  // namespace

Device::Device(std::string name, const runtime::ModuleTable& module, Dialect dialect, int index)
    : name_(std::move(name)), module_(module), dialect_(dialect) {
  if (const runtime::Problem problem = module.open(index, kGroupThreads, &handle_, &facts_)) {
    fail("{}", problem);
  }
}

void Device::check(runtime::Problem problem) const {
  if (problem != nullptr) fail<RunError>("{}: {}", name_, problem);
}

std::shared_ptr<std::byte> Device::allocate(int64_t bytes) {
  if (bytes > facts_.largest_block) {
    fail<RunError>("{}: out of device memory: {} is needed in one block, and the largest is {}",
                   name_, format_bytes(bytes), format_bytes(facts_.largest_block));
  }
  void* block = nullptr;
  check(module_.allocate(handle_, std::max<int64_t>(bytes, 1), &block));
  return {static_cast<std::byte*>(block), module_.release};
}

void Device::upload(std::byte* block, const void* from, int64_t bytes) {
  if (bytes > 0) check(module_.upload(handle_, block, from, bytes));
}

void Device::download(std::byte* block, void* to, int64_t bytes) {
  if (bytes > 0) check(module_.download(handle_, block, to, bytes));
}

std::vector<void*> Device::kernels(std::span<const std::string> texts) {
  std::vector<std::string> fresh;
  for (const std::string& text : texts) {
    if (!kernels_.contains(text) && std::ranges::count(fresh, text) == 0) fresh.push_back(text);
  }
  if (!fresh.empty()) {
    void* program = nullptr;
    check(module_.compile(handle_, source_of(fresh, dialect_).c_str(), &program));
    for (size_t i = 0; i < fresh.size(); ++i) {
      void* kernel = nullptr;
      check(module_.find_kernel(program, kernel_name(i).c_str(), &kernel));
      kernels_.emplace(fresh[i], kernel);
    }
  }
  std::vector<void*> found;
  for (const std::string& text : texts) found.push_back(kernels_.at(text));
  return found;
}

std::shared_ptr<std::byte> Device::arena(int64_t bytes) {
  std::shared_ptr<std::byte> block = arena_.lock();
  if (!block || arena_bytes_ < bytes) {
    arena_ = block = allocate(bytes);
    arena_bytes_ = bytes;
  }
  return block;
}

void Device::launch(void* kernel, int64_t number, std::span<void* const> blocks, int64_t groups) {
  check(module_.launch(handle_, kernel, number, blocks.data(), static_cast<int>(blocks.size()),
                       groups, kGroupThreads));
}

int count_opencl_devices() {
  try {
    return opencl_module().count_devices();
  } catch (const Error&) {
    return 0;
  }
}

Device& open_opencl(int index) {
  // Never destroyed, since tensors in other statics may hold their blocks.
  static auto& devices = *new std::map<int, Device>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string name = fmt::format("opencl:{}", index);
  try {
    const int count = opencl_module().count_devices();
    if (count == 0) fail("no OpenCL driver is installed; install the one for your GPU");
    if (index < 0 || index >= count) fail("the last OpenCL device is opencl:{}", count - 1);
    return devices.try_emplace(index, name, opencl_module(), Dialect::OpenCL, index).first->second;
  } catch (const Error& error) {
    fail("the device '{}' cannot be used: {}", name, error.what());
  }
}

}  // namespace impel::gpu
