#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <optional>
#include <utility>

#include "backends/cpu/backend.h"
#include "backends/cpu/simd/dispatch.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/device.h"
#include "backends/gpu/modules.h"
#include "backends/reference/backend.h"
#include "base/ascii.h"
#include "base/fail.h"
#include "base/machine.h"
#include "tensor/devices.h"
#include "tensor/evaluate.h"

namespace impel {
namespace {

// Beyond any machine, and few enough that the threads can still be started.
constexpr int kMostThreads = 1024;

Device& thread_device() {
  thread_local Device device = Device::cpu();
  return device;
}

thread_local int scopes_in_force = 0;

constexpr std::array kModules{"cuda", "opencl"};

// Of a name that is `kind` or `kind:N`.
std::optional<int> index_in(std::string_view name, std::string_view kind) {
  if (name == kind) return 0;
  if (!name.starts_with(kind) || name[kind.size()] != ':') return std::nullopt;
  int index = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + kind.size() + 1, last, index);
  return error == std::errc() && end == last ? std::optional(index) : std::nullopt;
}

std::string_view module_of(Device::Kind kind) {
  return kind == Device::Kind::Cuda ? "cuda" : "opencl";
}

// The longest that each has taken. Whichever comes first also loads the driver.
struct StartSeconds {
  std::atomic<double> listing = 0;
  std::atomic<double> opening = 0;
};

StartSeconds& start_seconds(std::string_view module) {
  static std::array<StartSeconds, kModules.size()> seconds;
  return seconds.at(module == kModules[0] ? 0 : 1);
}

void keep_longest(std::atomic<double>& longest, FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (taken.count() > longest) longest = taken.count();
}

void open(Device::Kind kind, int index) {
  const std::string_view module = module_of(kind);
  keep_longest(start_seconds(module).opening, [&] { gpu::open_device(module, index); });
}

DeviceInfo describe_gpu(std::string name, const runtime::DeviceFacts& facts) {
  return {.name = std::move(name),
          .description = fmt::format("{}{}", facts.name.data(), facts.is_cpu ? " (the CPU)" : ""),
          .memory_bytes = facts.memory_bytes};
}

}  // namespace

using detail::gpu_of;

Device Device::cpu(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    fail("the number of threads must be from 1 to {}, or 0 for all cores, not {}", kMostThreads,
         threads);
  }
  return {Kind::Cpu, threads == 0 ? usable_cores() : threads};
}

Device Device::reference() { return {Kind::Reference, 1}; }

Device Device::opencl(int index) {
  open(Kind::OpenCL, index);
  return {Kind::OpenCL, 1, index};
}

Device Device::cuda(int index) {
  open(Kind::Cuda, index);
  return {Kind::Cuda, 1, index};
}

Device Device::parse(std::string_view name, int threads) {
  const std::string lower = lower_case(name);
  if (lower == "auto" || lower == "cpu") return cpu(threads);
  if (lower == "reference") return reference();
  if (const std::optional<int> index = index_in(lower, "opencl")) return opencl(*index);
  if (const std::optional<int> index = index_in(lower, "cuda")) return cuda(*index);
  fail("there is no device '{}'; choose auto, cpu, cuda[:N], opencl[:N] or reference", name);
}

std::string Device::name() const {
  if (is_gpu()) return fmt::format("{}:{}", module_of(kind_), index_);
  return kind_ == Kind::Cpu ? "cpu" : "reference";
}

Device default_device() { return thread_device(); }

UseDevice::UseDevice(Device device) : previous_(std::exchange(thread_device(), device)) {
  ++scopes_in_force;
}

UseDevice::~UseDevice() {
  thread_device() = previous_;
  --scopes_in_force;
}

DeviceInfo describe(const Device& device) {
  if (device.is_gpu()) return describe_gpu(device.name(), gpu_of(device).facts());
  const std::string method = device.kind() == Device::Kind::Cpu ? cpu::simd_target() : "f64 loops";
  return {.name = device.name(),
          .description = fmt::format("{} ({})", processor_name(), method),
          .threads = device.threads(),
          .memory_bytes = usable_memory()};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices{describe(Device::cpu())};
  for (const std::string_view module : kModules) {
    for (const detail::ListedGpu& gpu : detail::list_gpus(module)) devices.push_back(gpu.info);
  }
  return devices;
}

Precision best_precision(const Device& device) {
  return device.is_gpu() ? detail::best_precision(gpu_of(device).facts()) : Precision::Fp32;
}

void wait_for(const Device& device) {
  if (device.is_gpu()) gpu_of(device).finish();
}

int64_t peak_bytes(const Device& device) {
  return device.is_gpu() ? gpu_of(device).pool().peak_bytes() : peak_resident_bytes();
}

std::vector<Fallback> fallbacks(const Device& device) {
  return device.is_gpu() ? gpu_of(device).fallbacks() : std::vector<Fallback>{};
}

bool detail::default_device_is_set() { return scopes_in_force > 0; }

bool detail::is_automatic(std::string_view name) { return lower_case(name) == "auto"; }

std::vector<detail::ListedGpu> detail::list_gpus(std::string_view module) {
  std::vector<ListedGpu> gpus;
  // The first is tried before counting: if there is none, that gives the reason.
  for (int index = 0; index == 0 || index < gpu::count_devices(module); ++index) {
    ListedGpu& gpu = gpus.emplace_back(ListedGpu{{.name = fmt::format("{}:{}", module, index)}});
    try {
      keep_longest(start_seconds(module).listing,
                   [&] { gpu.facts = gpu::facts_of(module, index); });
      gpu.info = describe_gpu(gpu.info.name, gpu.facts);
    } catch (const Error& error) {
      gpu.info.problem = error.what();
    }
  }
  return gpus;
}

Precision detail::best_precision(const runtime::DeviceFacts& facts) {
  if (facts.architecture == 0) return Precision::Fp32;
  return facts.architecture >= 80 ? Precision::Bf16 : Precision::Fp16;
}

// Cards gained tf32 and bf16 together, and had fp16 before.
bool detail::has_hardware_for(Precision best, Precision precision) {
  return precision == Precision::Fp32 || precision == best || best == Precision::Bf16;
}

bool detail::is_open(std::string_view name) {
  return std::ranges::any_of(kModules, [&](std::string_view module) {
    const std::optional<int> index = index_in(name, module);
    return index && gpu::is_open(module, *index);
  });
}

double detail::seconds_to_open(const Device& device) {
  const StartSeconds& seconds = start_seconds(module_of(device.kind()));
  return seconds.listing + seconds.opening;
}

gpu::Device& detail::gpu_of(const Device& device) {
  return gpu::open_device(module_of(device.kind()), device.index());
}

std::unique_ptr<runtime::Backend> detail::backend_for(const Device& device,
                                                      const gpu::Options& options) {
  if (device.is_gpu()) return gpu::make_backend(gpu_of(device), options);
  if (device.kind() == Device::Kind::Reference) return reference::make_backend();
  return cpu::make_backend(device.threads());
}

runtime::DeviceMemory* detail::memory_of(const Device& device) {
  return device.is_gpu() ? &gpu_of(device) : nullptr;
}

}  // namespace impel
