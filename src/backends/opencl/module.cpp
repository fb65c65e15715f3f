// The OpenCL module. It asks for no more than version 1.2.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/module_table.h"

namespace impel::opencl {
namespace {

using runtime::Problem;

struct Device {
  cl_device_id id = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  std::string build_options;
};

void check(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  // Drivers allocate lazily, so memory can run out in any call.
  const bool no_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                         status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
  throw std::runtime_error(std::string(no_memory ? "out of device memory: " : "") + call +
                           " failed with status " + std::to_string(status));
}

// For the calls that give their status through their last parameter.
template <class Create, class... Args>
auto created(const char* call, Create create, Args... args) {
  cl_int status = CL_SUCCESS;
  const auto object = create(args..., &status);
  check(status, call);
  return object;
}

// Exceptions stop here.
template <auto kFunction, class... Args>
Problem guarded(Args... args) {
  thread_local std::string problem;
  try {
    kFunction(args...);
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}

template <class T>
T property(cl_device_id id, cl_device_info name) {
  T value{};
  check(clGetDeviceInfo(id, name, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

// GPUs come first, so that plain "opencl" is one if there is any. A platform that fails has none.
const std::vector<cl_device_id>& all_devices() {
  static const std::vector<cl_device_id> devices = [] {
    constexpr cl_uint kMost = 64;
    std::array<cl_platform_id, kMost> platforms{};
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(kMost, platforms.data(), &platform_count) != CL_SUCCESS)
      platform_count = 0;
    std::vector<cl_device_id> found;
    for (const cl_device_type type :
         {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU}) {
      for (cl_uint i = 0; i < std::min(platform_count, kMost); ++i) {
        std::array<cl_device_id, kMost> ids{};
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[i], type, kMost, ids.data(), &count) != CL_SUCCESS) continue;
        for (cl_uint j = 0; j < std::min(count, kMost); ++j) {
          if (std::ranges::count(found, ids[j]) == 0) found.push_back(ids[j]);
        }
      }
    }
    return found;
  }();
  return devices;
}

int count_devices() { return static_cast<int>(all_devices().size()); }

void open(int index, int threads, void** handle, runtime::DeviceFacts* facts) {
  cl_device_id id = all_devices().at(index);
  if (property<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) < static_cast<size_t>(threads)) {
    throw std::runtime_error("it cannot run groups of " + std::to_string(threads) + " threads");
  }
  *facts = {.name = property<decltype(facts->name)>(id, CL_DEVICE_NAME),
            .memory_bytes = property<int64_t>(id, CL_DEVICE_GLOBAL_MEM_SIZE),
            .largest_block = property<int64_t>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            .compute_units = property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS),
            .is_cpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0};

  Device device{.id = id, .build_options = "-cl-std=CL1.2 -w"};
  if ((property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    device.build_options += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  device.context = created("clCreateContext", clCreateContext, nullptr, 1, &id, nullptr, nullptr);
  device.queue = created("clCreateCommandQueue", clCreateCommandQueue, device.context, id, 0);
  *handle = new Device(std::move(device));
}

const Device& device_of(void* handle) { return *static_cast<Device*>(handle); }

void allocate(void* device, int64_t bytes, void** block) {
  *block = created("clCreateBuffer", clCreateBuffer, device_of(device).context, CL_MEM_READ_WRITE,
                   bytes, nullptr);
}

void release(void* block) { clReleaseMemObject(static_cast<cl_mem>(block)); }

void upload(void* device, void* block, const void* from, int64_t bytes) {
  check(clEnqueueWriteBuffer(device_of(device).queue, static_cast<cl_mem>(block), CL_TRUE, 0, bytes,
                             from, 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void download(void* device, void* block, void* to, int64_t bytes) {
  check(clEnqueueReadBuffer(device_of(device).queue, static_cast<cl_mem>(block), CL_TRUE, 0, bytes,
                            to, 0, nullptr, nullptr),
        "clEnqueueReadBuffer");
}

void compile(void* handle, const char* source, void** result) {
  const Device& device = device_of(handle);
  cl_program program = created("clCreateProgramWithSource", clCreateProgramWithSource,
                               device.context, 1, &source, nullptr);
  const cl_int status =
      clBuildProgram(program, 1, &device.id, device.build_options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    size_t size = 0;
    clGetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::string log(size, '\0');
    clGetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
    clReleaseProgram(program);
    throw std::runtime_error("the driver refused a kernel: " + log);
  }
  check(status, "clBuildProgram");
  *result = program;
}

void find_kernel(void* program, const char* name, void** kernel) {
  *kernel = created("clCreateKernel", clCreateKernel, static_cast<cl_program>(program), name);
}

void launch(void* device, void* handle, int64_t number, void* const* blocks, int count,
            int64_t groups, int threads) {
  auto* kernel = static_cast<cl_kernel>(handle);
  check(clSetKernelArg(kernel, 0, sizeof number, &number), "clSetKernelArg");
  for (int i = 0; i < count; ++i) {
    check(clSetKernelArg(kernel, i + 1, sizeof(void*), static_cast<const void*>(blocks + i)),
          "clSetKernelArg");
  }
  const size_t local = threads;
  const size_t global = groups * local;
  check(clEnqueueNDRangeKernel(device_of(device).queue, kernel, 1, nullptr, &global, &local, 0,
                               nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

}  // namespace

extern "C" const runtime::ModuleTable impel_module{
    .version = runtime::kModuleVersion,
    .count_devices = count_devices,
    .open = guarded<open>,
    .allocate = guarded<allocate>,
    .release = release,
    .upload = guarded<upload>,
    .download = guarded<download>,
    .compile = guarded<compile>,
    .find_kernel = guarded<find_kernel>,
    .launch = guarded<launch>,
};

}  // namespace impel::opencl
