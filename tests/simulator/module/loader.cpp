// In place of src/backends/cuda/loader.cpp: every library is the simulator.
#include "backends/cuda/loader.h"

#include <dlfcn.h>

#include "base/fail.h"
#include "simulator/fakes/kernel_abi.h"
#include "simulator/simulator.h"

namespace impel::cuda {

void* find_function(const char* name) {
  static void* const simulator = dlopen("libimpel_simulator.so", RTLD_NOW | RTLD_NOLOAD);
  void* address = dlsym(simulator, name);
  if (address == nullptr) fail<RunError>("{} is not simulated; add it to tests/simulator", name);
  return address;
}

// It is in the key of the disk cache, so no kernel comes from there stale or unchecked.
std::string describe_libraries() {
  return fmt::format("simulated libraries {:016x}{}{}", simulator::dialect_version(),
                     simulator::checks_with_nvrtc() ? " with the real NVRTC" : "",
                     simulator::knobs().watches_kernels ? ", watched" : "");
}

void load_nccl() {
  if (!simulator::knobs().has_nccl) fail<RunError>("libnccl.so.2 was not found");
}

}  // namespace impel::cuda
